from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Tenant", [
            ("id", models.BigAutoField(primary_key=True)),
            ("slug", models.TextField(unique=True)),
        ], options={"db_table": "tenants"}),
        migrations.CreateModel("Project", [
            ("id", models.BigAutoField(primary_key=True)),
            ("tenant", models.ForeignKey("work.Tenant", models.CASCADE)),
            ("name", models.TextField()),
            ("edits", models.IntegerField(default=0)),
        ], options={"db_table": "projects"}),
        migrations.CreateModel("Task", [
            ("id", models.BigAutoField(primary_key=True)),
            ("tenant", models.ForeignKey("work.Tenant", models.CASCADE)),
            ("project", models.ForeignKey("work.Project", models.CASCADE)),
            ("title", models.TextField()),
            ("done", models.BooleanField(default=False)),
        ], options={"db_table": "tasks", "unique_together": {("project", "title")}}),
    ]
