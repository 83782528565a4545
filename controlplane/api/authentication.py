from datetime import timedelta
from typing import Any

from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from controlplane.accounts.models import ApiToken, User, digest


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, ApiToken]:
        now = timezone.now()
        tokens = ApiToken.objects.filter(digest=digest(key), expires_at__gt=now, user__is_active=True)
        token = tokens.select_related("user").first()
        if token is None:
            raise AuthenticationFailed(
                "This API token is unknown or has expired, or its user is deactivated."
            )
        if token.revoked_at:
            raise AuthenticationFailed(f"This API token ({token}) has been revoked.")
        if token.user.oidc_suspended:
            raise AuthenticationFailed(
                f"This API token is suspended, because the last sign-in of {token.user} through the identity "
                "provider gave them no role. Sign in to Nodeyard in a browser to see why. The token works "
                "again after a sign-in succeeds."
            )
        if token.user.oidc_expired:
            raise AuthenticationFailed(
                f"This API token is suspended, because {token.user} has not signed in through the identity "
                "provider recently. The token works again after they sign in to Nodeyard in a browser."
            )
        if token.used_at is None or now - token.used_at > timedelta(hours=1):
            tokens.update(used_at=now)
        return token.user, token


class BearerTokenSchema(OpenApiAuthenticationExtension):
    target_class = BearerToken
    name = "token"
    priority = 1

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
