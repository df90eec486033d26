from django.db import migrations, models


def backfill(apps, _):
    apps.get_model("work", "Task").objects.filter(title__startswith="seed").update(priority=3)


class Migration(migrations.Migration):
    dependencies = [("work", "0001_initial")]
    operations = [
        migrations.AddField("Task", "priority", models.IntegerField(null=True)),
        migrations.AddIndex("Task", models.Index(fields=["priority"], name="tasks_by_priority")),
        migrations.RunPython(backfill, migrations.RunPython.noop),
    ]
