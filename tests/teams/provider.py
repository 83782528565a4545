"""A real OpenID Connect provider on loopback: Django OAuth Toolkit, in a process of its own.

Usage: provider.py FOLDER PORT CALLBACK_URL. Its people and their groups are in FOLDER/people.json.
An object in place of a list of groups gives that person's claims.
"""

import json
import sys
from pathlib import Path

import django
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

CLIENT_ID, CLIENT_SECRET, PASSWORD = "nodeyard", "the-clients-secret", "open sesame"
LOGIN_PAGE = "<form method=post>{% csrf_token %}{{ form }}<button>Log in</button></form>"

urlpatterns = []


def configure(folder, port):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption())
    pages = ("django.template.loaders.locmem.Loader", {"registration/login.html": LOGIN_PAGE})
    settings.configure(
        SECRET_KEY="only for this test",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        LOGIN_URL="/login/",
        SESSION_COOKIE_NAME="provider",  # cookies know no ports
        CSRF_COOKIE_NAME="provider-csrf",
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "provider.sqlite3"}},
        INSTALLED_APPS=[
            *(f"django.contrib.{one}" for one in ("auth", "contenttypes", "sessions")),
            "oauth2_provider",
        ],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        TEMPLATES=[
            {"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": [pages]}}
        ],
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": pem.decode(),
            "OIDC_ISS_ENDPOINT": f"http://127.0.0.1:{port}/o",
            "OAUTH2_VALIDATOR_CLASS": f"{__name__}.WithGroups",
            "PKCE_REQUIRED": True,
            "SCOPES": dict.fromkeys(("openid", "profile", "email"), ""),
        },
    )
    django.setup()


def main(folder, port, callback):
    configure(folder, port)
    import waitress
    from django.contrib.auth.models import User
    from django.contrib.auth.views import LoginView
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.urls import include, path
    from oauth2_provider.models import Application
    from oauth2_provider.oauth2_validators import OAuth2Validator

    class WithGroups(OAuth2Validator):
        oidc_claim_scope = None

        def get_additional_claims(self, request):
            name = request.user.username
            person = json.loads((folder / "people.json").read_text())[name]
            return {"preferred_username": name} | (person if isinstance(person, dict) else {"groups": person})

    globals()["WithGroups"] = WithGroups
    urlpatterns.extend([path("login/", LoginView.as_view()), path("o/", include("oauth2_provider.urls"))])
    call_command("migrate", verbosity=0)
    for name in json.loads((folder / "people.json").read_text()):
        User.objects.create_user(name, password=PASSWORD)
    Application.objects.create(
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        redirect_uris=callback,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        algorithm="RS256",
        skip_authorization=True,
    )
    waitress.serve(get_wsgi_application(), listen=f"127.0.0.1:{port}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
