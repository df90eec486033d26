"""Everyday ORM work from eight threads. See the README of the folder above."""
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import django

django.setup()

from django.db import IntegrityError, transaction
from django.db.models import Count, F, Q
from work.models import Project, Task


def work(tenant, number):
    projects, tasks = Project.objects.filter(tenant_id=tenant), Task.objects.filter(tenant_id=tenant)
    with transaction.atomic():
        project = Project.objects.create(tenant_id=tenant, name=f"p{number}")
        Task.objects.bulk_create(Task(tenant_id=tenant, project=project, title=title) for title in "abc")
    task, created = tasks.update_or_create(tenant_id=tenant, project=project, title="ad"[number % 2], defaults={"done": True})
    yield created, Task.objects.get(pk=task.pk).project.name
    try:
        with transaction.atomic():
            Task.objects.create(tenant_id=tenant, project=project, title="b")
    except IntegrityError as error:
        yield error.__cause__.diag.constraint_name
    with transaction.atomic():
        shared = Project.objects.select_for_update().get(tenant__slug="shared", name="seed")
        shared.edits += 1
        shared.save()
    projects.filter(pk=project.pk).update(edits=F("edits") + number)
    yield [(p.name, p.open) for p in projects.annotate(open=Count("task", filter=Q(task__done=False))).order_by("-id")[:3]]
    yield projects.filter(name=f"p{number - 4}").delete()[0], tasks.select_related("project").count()


def run(thread, rounds):
    number = 0
    while number < rounds[thread] if rounds else not stopped.is_set():
        sys.stdout.write(f"{thread} {number} {list(work(thread + 1, number))}\n")
        sys.stdout.flush()
        number += 1


stopped = threading.Event()
rounds = [int(argument) for argument in sys.argv[1:]]
with ThreadPoolExecutor(8) as pool:
    running = [pool.submit(run, thread, rounds) for thread in range(8)]
    sys.stdin.read()
    stopped.set()
    for thread in running:
        thread.result()
