"""Django settings. Each comes from a NODEYARD_* variable, or from the file named by NODEYARD_*_FILE."""

import gc
import re
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from controlplane import server_log
from controlplane.accounts import group_roles
from controlplane.home import default_home, read_or_create

# With Python's default of 700, collecting garbage takes a fifth of the time that a command needs to start.
gc.set_threshold(50_000)

env = environ.FileAwareEnv()


def _text(name: str, default: str = "") -> str:
    return str(env.str(f"NODEYARD_{name}", default="")).strip() or default


def _whole_number(name: str, default: int, least: int = 0) -> int:
    text = _text(name, str(default))
    if not (re.fullmatch("[0-9]{1,9}", text) and int(text) >= least):
        raise ImproperlyConfigured(
            f"NODEYARD_{name} is {text!r:.40}. Set it to a whole number of at least {least}."
        )
    return int(text)


def _positive_number(name: str, default: int) -> float:
    text = _text(name, str(default))
    if not (re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text) and float(text) > 0):
        raise ImproperlyConfigured(f"NODEYARD_{name} is {text!r:.40}. Set it to a number above 0.")
    return float(text)


def _switch(name: str) -> bool:
    text = _text(name, "false").lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ImproperlyConfigured(f"NODEYARD_{name} is {text!r:.40}. Set it to true or false.")
    return text in ("true", "yes", "on", "1")


NODEYARD_HOME = Path(_text("HOME", str(default_home()))).expanduser().absolute()
NODEYARD_URL = _text("URL").rstrip("/")
if NODEYARD_URL and not re.match(r"https?://[^\s/]", NODEYARD_URL):
    raise ImproperlyConfigured(
        "NODEYARD_URL is not an HTTP URL. Set it to one such as https://nodeyard.example.com."
    )
NODEYARD_DATABASE_URL = _text("DATABASE_URL")
NODEYARD_REDIS_URL = _text("REDIS_URL")
NODEYARD_ENCRYPTION_KEYS = _text("ENCRYPTION_KEYS")
NODEYARD_MIRROR_URL = _text("MIRROR_URL").rstrip("/")
NODEYARD_TRUSTED_PROXY = _text("TRUSTED_PROXY")
NODEYARD_WORKER_THREADS = _whole_number("WORKER_THREADS", 32, least=1)
NODEYARD_LEASE_SECONDS = _positive_number("LEASE_SECONDS", 15)
NODEYARD_LOG_DAYS = _whole_number("LOG_DAYS", 90)
NODEYARD_CHECK_SCHEDULE = _text("CHECK_SCHEDULE")
NODEYARD_SNAPSHOT_SCHEDULE = _text("SNAPSHOT_SCHEDULE")
NODEYARD_SNAPSHOT_URL = _text("SNAPSHOT_URL")
NODEYARD_S3_ENDPOINT_URL = _text("S3_ENDPOINT_URL")
NODEYARD_S3_ACCESS_KEY = _text("S3_ACCESS_KEY")
NODEYARD_S3_SECRET_KEY = _text("S3_SECRET_KEY")
NODEYARD_S3_REGION = _text("S3_REGION", "us-east-1")
NODEYARD_TOKEN_RATE = _whole_number("TOKEN_RATE", 6000)
NODEYARD_OIDC_ISSUER = _text("OIDC_ISSUER")
NODEYARD_OIDC_CLIENT_ID = _text("OIDC_CLIENT_ID")
NODEYARD_OIDC_CLIENT_SECRET = _text("OIDC_CLIENT_SECRET")
NODEYARD_OIDC_SCOPES = _text("OIDC_SCOPES", "openid profile email")
NODEYARD_OIDC_GROUPS_CLAIM = _text("OIDC_GROUPS_CLAIM", "groups")
NODEYARD_OIDC_HOURS = _positive_number("OIDC_HOURS", 12)
NODEYARD_OIDC_ROLES = group_roles.parse(_text("OIDC_ROLES", "{}"))

SECRET_KEY = _text("SECRET_KEY") or read_or_create(NODEYARD_HOME / "secret.key", secrets.token_urlsafe(50))
DEBUG = False
# Links are built from NODEYARD_URL, never from the Host header.
ALLOWED_HOSTS = _text("ALLOWED_HOSTS", "*").split(",")
_public = urlsplit(NODEYARD_URL)
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if NODEYARD_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
if _switch("HTTPS_ONLY"):
    if not (SESSION_COOKIE_SECURE and NODEYARD_TRUSTED_PROXY):  # otherwise the redirect would loop
        raise ImproperlyConfigured(
            "NODEYARD_HTTPS_ONLY needs two other settings. Set NODEYARD_URL to an https:// URL, "
            "and NODEYARD_TRUSTED_PROXY to the address of the TLS proxy."
        )
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, _public.netloc
    SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz|metrics)$"]  # probes and scrapers bypass the proxy
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024

DATABASES: dict[str, dict[str, Any]]
if NODEYARD_DATABASE_URL:
    DATABASES = {"default": env.db_url_config(NODEYARD_DATABASE_URL) | {"CONN_HEALTH_CHECKS": True}}
    DATABASES["default"]["OPTIONS"] = {
        "pool": {"min_size": 2, "max_size": _whole_number("DATABASE_CONNECTIONS", 16, least=2), "timeout": 5},
        "connect_timeout": 5,
        # A worker that freezes in a transaction must not keep its run's row locked against other workers.
        "options": "-c idle_in_transaction_session_timeout=10s",
    } | DATABASES["default"].get("OPTIONS", {})
else:
    DATABASES = {
        "default": {
            "ENGINE": "controlplane.sqlite",
            "NAME": NODEYARD_HOME / "nodeyard.sqlite3",
            "CONN_MAX_AGE": None,
            "OPTIONS": {
                # A deferred transaction that reads and then writes fails at once if there is another writer.
                "transaction_mode": "IMMEDIATE",
                "timeout": 20,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
            },
        }
    }
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 10_000},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "controlplane",
    "nodes",
    "provisioning",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "rest_framework",
]
MIDDLEWARE = [
    "controlplane.middleware.request_id",
    "controlplane.middleware.content_security_policy",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
ROOT_URLCONF = "controlplane.urls"
AUTH_USER_MODEL = "controlplane.User"
LOGIN_URL = "sign-in"
TIME_ZONE = "UTC"
USE_I18N = False

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A checkout has templates/ at the top level. The wheel has it in this package, where APP_DIRS looks.
        "DIRS": [Path(__file__).parent.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["controlplane.api.authentication.BearerToken"],
    "DEFAULT_PERMISSION_CLASSES": ["controlplane.api.guards.HasRequiredRole"],
    "DEFAULT_THROTTLE_CLASSES": ["controlplane.api.guards.TokenRateThrottle"],
    "DEFAULT_PARSER_CLASSES": ["controlplane.api.parsing.LimitedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": [
        "controlplane.api.guards.VisibleRowsFilter",
        "django_filters.rest_framework.DjangoFilterBackend",
    ],
    "DEFAULT_PAGINATION_CLASS": "controlplane.api.pagination.ByName",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "controlplane.api.problems.as_problem",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Nodeyard",
    "VERSION": "1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [
        "provisioning.api.schema.add_workflow_parameters",
        "provisioning.api.schema.mark_secrets_as_optional",
        "provisioning.api.hooks_schema.add_hooks",
        "controlplane.api.schema.add_problems",
    ],
}

LOGGING = server_log.configuration(_text("LOG_FORMAT", "json" if NODEYARD_DATABASE_URL else "text"))
