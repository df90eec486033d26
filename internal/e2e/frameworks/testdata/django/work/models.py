from django.db import models


class Tenant(models.Model):
    slug = models.TextField(unique=True)

    class Meta:
        db_table = "tenants"


class Project(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    name = models.TextField()
    edits = models.IntegerField(default=0)

    class Meta:
        db_table = "projects"


class Task(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    project = models.ForeignKey(Project, models.CASCADE)
    title = models.TextField()
    done = models.BooleanField(default=False)

    class Meta:
        db_table = "tasks"
        unique_together = [("project", "title")]
