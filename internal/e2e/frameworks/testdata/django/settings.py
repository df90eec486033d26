import os

SECRET_KEY = "unused"
INSTALLED_APPS = ["work"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# libpq takes the rest from the environment.
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}

from django.db.backends.postgresql.features import DatabaseFeatures

DatabaseFeatures.allows_group_by_selected_pks = False
