"""Django's settings. What a flag can also set is in options.py."""

import re
import secrets
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from pydantic import BeforeValidator, Field, ValidationError

from dashboard import link_templates
from pools.variables import CommaList, Variables, not_a_boolean

_Switch = Annotated[bool | None, BeforeValidator(lambda text: text.strip() or None)]
"""A boolean that is None if its variable is absent or empty."""


class _Environment(Variables):
    """The variables that have no flag, because Django needs them before it parses a command line."""

    data_dir: str = ""
    xdg_data_home: str = Field("", validation_alias="XDG_DATA_HOME")
    database_url: str = Field("", validation_alias="DATABASE_URL", repr=False)
    public_url: str = ""
    grafana_url: str = ""
    logs_url: str = ""
    argocd_url: str = ""
    owner_label: str = ""
    gpu_hour_price: str = ""
    secure_cookies: _Switch = None
    secret_key: str | None = Field(None, repr=False)
    policies: CommaList[str] = Field(default_factory=list)
    log_format: str = "text"
    debug: _Switch = None


try:
    _environment = _Environment()
except ValidationError as _failure:
    # The other fields take any text.
    raise ImproperlyConfigured(not_a_boolean(str(_failure.errors()[0]["loc"][0]))) from None

_PACKAGE = Path(__file__).resolve().parent
# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
DEMO_CAPTURE = _PACKAGE / "demo.capture"
API_DESCRIPTION = _PACKAGE / "openapi.yaml"
_DATA_HOME = Path(_environment.xdg_data_home or "~/.local/share")
DATA_DIR = Path(_environment.data_dir or _DATA_HOME / "poolwatch").expanduser()
POLICIES = _environment.policies
OWNER_LABEL = _environment.owner_label.strip()
if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?)?", _price := _environment.gpu_hour_price.strip()):
    raise ImproperlyConfigured(f"POOLWATCH_GPU_HOUR_PRICE must be a number such as 2.50, not {_price[:40]!r}")
GPU_HOUR_PRICE = float(_price) if _price else None

DEBUG = bool(_environment.debug)
SECRET_KEY_FILE = DATA_DIR / "secret-key"
SECRET_KEY_IS_GIVEN = _environment.secret_key is not None
try:
    SECRET_KEY = _environment.secret_key or SECRET_KEY_FILE.read_text() or secrets.token_urlsafe(50)
except OSError:
    SECRET_KEY = secrets.token_urlsafe(50)  # `serve` saves it.

PUBLIC_URL = urlsplit(_environment.public_url)
if PUBLIC_URL.geturl() and (PUBLIC_URL.scheme not in ("http", "https") or not PUBLIC_URL.hostname):
    raise ImproperlyConfigured("POOLWATCH_PUBLIC_URL must be a URL such as https://tools.example.com/poolwatch")
PATH_PREFIX = PUBLIC_URL.path.rstrip("/")
FORCE_SCRIPT_NAME = PATH_PREFIX or None
STATIC_URL = f"{PATH_PREFIX}/static/"

LINKS = {}
for _label, _variable, _template in (
    ("Grafana", "POOLWATCH_GRAFANA_URL", _environment.grafana_url),
    ("Logs", "POOLWATCH_LOGS_URL", _environment.logs_url),
    ("Argo CD", "POOLWATCH_ARGOCD_URL", _environment.argocd_url),
):
    if not _template:
        continue
    if _problem := link_templates.problem(_template):
        raise ImproperlyConfigured(f"{_variable} {_problem}")
    LINKS[_label] = _template

# access/guard.py checks the host, for sockets as well as for pages.
ALLOWED_HOSTS = ["*"]
CSRF_TRUSTED_ORIGINS = [f"{PUBLIC_URL.scheme}://{PUBLIC_URL.netloc}"] if PUBLIC_URL.netloc else []
CSRF_COOKIE_NAME = "poolwatch_csrf"
CSRF_COOKIE_PATH = f"{PATH_PREFIX}/"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "dashboard.display.errors.forged"
CSRF_COOKIE_SECURE = PUBLIC_URL.scheme == "https"
if _environment.secure_cookies is not None:
    CSRF_COOKIE_SECURE = _environment.secure_cookies
SECURE_HSTS_SECONDS = 86_400 if CSRF_COOKIE_SECURE else 0
# TLS ends at the proxy, which redirects; probes and scrapes come in plain. Subdomains are not ours to pin.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W008", "security.W021"]
DATA_UPLOAD_MAX_MEMORY_SIZE = FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES = 4 * 1024 * 1024

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

INSTALLED_APPS = ["pools", "flowcontrol", "dashboard", "django_htmx"]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.middleware.common.CommonMiddleware",
    "dashboard.access.middleware.plain_on_loopback",
    "django.middleware.csrf.CsrfViewMiddleware",
    "dashboard.access.middleware.AccessMiddleware",
]
ROOT_URLCONF = "dashboard.urls"
ASGI_APPLICATION = "dashboard.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "OPTIONS": {
            "context_processors": ["django.template.context_processors.request"],
            "builtins": [
                "dashboard.display.addresses",
                "dashboard.display.figures",
                "dashboard.display.commands",
                "dashboard.display.terms",
                "dashboard.display.names",
                "dashboard.display.steps",
                "django.templatetags.static",
            ],
        },
    }
]
USE_I18N = False
TIME_ZONE = "UTC"

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Short waits, so that a sick database cannot hold up a page.
_SQLITE = "django.db.backends.sqlite3"
_DATABASE_OPTIONS: dict[str, dict[str, object]] = {
    _SQLITE: {"timeout": 2, "transaction_mode": "IMMEDIATE", "init_command": "PRAGMA journal_mode=WAL"},
    "django.db.backends.postgresql": {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10},
}
_database: dj_database_url.DBConfig = {"ENGINE": _SQLITE, "NAME": str(DATA_DIR / "poolwatch.sqlite3")}
try:
    if _environment.database_url:
        _database = dj_database_url.parse(_environment.database_url)
    _database["OPTIONS"] = _DATABASE_OPTIONS[_database["ENGINE"]] | _database.get("OPTIONS", {})
except (ValueError, KeyError):
    raise ImproperlyConfigured(
        "DATABASE_URL must be a postgres:// or sqlite:// URL with one host; "
        "percent-encode any special character in its password"
    ) from None
if _database["ENGINE"] == _SQLITE:
    _known = {*_DATABASE_OPTIONS[_SQLITE], "cached_statements"}
else:
    from psycopg import pq  # Here, as it takes long to import.

    _known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    _known |= {"assume_role", "isolation_level", "pool", "prepare_threshold", "server_side_binding"}  # Django's
if _unknown := sorted(_database["OPTIONS"].keys() - _known):
    raise ImproperlyConfigured(f"DATABASE_URL has an option that the database's driver does not take: {_unknown[0]}")
DATABASES = {"default": _database}

_LOG_FORMAT = _environment.log_format
if _LOG_FORMAT not in ("text", "json"):
    raise ImproperlyConfigured("POOLWATCH_LOG_FORMAT must be text or json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(message)s"},
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "format": "%(levelname)s %(name)s %(message)s",
            "rename_fields": {"levelname": "level", "name": "logger"},
            "timestamp": "time",
        },
    },
    # A 503 is a source's outage, which is logged once where it is noticed.
    "filters": {
        "not_503": {
            "()": "django.utils.log.CallbackFilter",
            "callback": lambda record: getattr(record, "status_code", 0) != 503,
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "dashboard": {"level": "INFO"},
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR", "filters": ["not_503"]},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        "urllib3": {"level": "ERROR"},
    },
}
