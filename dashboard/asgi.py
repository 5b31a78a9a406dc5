"""For any ASGI server that sends lifespan events. Options come from the POOLWATCH_* variables."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
django.setup()

from dashboard.application import build  # noqa: E402
from dashboard.options import ServeOptions  # noqa: E402
from dashboard.runtime import Runtime  # noqa: E402

application = build(Runtime(ServeOptions.load({})))
