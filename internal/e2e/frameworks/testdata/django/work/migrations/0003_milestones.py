from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("work", "0002_priority")]
    operations = [
        migrations.CreateModel("Milestone", [
            ("id", models.BigAutoField(primary_key=True)),
            ("tenant", models.ForeignKey("work.Tenant", models.CASCADE)),
            ("project", models.ForeignKey("work.Project", models.CASCADE)),
            ("name", models.TextField()),
        ], options={"db_table": "milestones", "unique_together": {("project", "name")}}),
        migrations.AddField("Task", "milestone", models.ForeignKey("work.Milestone", models.SET_NULL, null=True)),
    ]
