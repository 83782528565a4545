import sys
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.core.wsgi import get_wsgi_application
from django.db import connection
from waitress.server import create_server

from controlplane import served_address
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import User
from controlplane.actions import issue_sign_in_link
from controlplane.installation import DEFAULT_BIND, load_views, public_url
from controlplane.management.base import NodeyardCommand
from controlplane.worker import on_stop_signal, running_worker, serving_alone


class Command(NodeyardCommand):
    help = (
        "Start the web interface, the API and a worker that executes runs. "
        "The first start creates the database and the user admin, and prints a sign-in link."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--bind",
            default=DEFAULT_BIND,
            metavar="HOST:PORT",
            help="the address to listen on (default: %(default)s)",
        )
        parser.add_argument(
            "--no-worker",
            action="store_true",
            help="do not start a worker; use this if you run `nodeyard worker` separately",
        )
        parser.add_argument(
            "--sign-in-link",
            action="store_true",
            help="print a sign-in link for the user admin, even if admin has signed in before",
        )

    def handle(self, *, bind: str, no_worker: bool, sign_in_link: bool, **_: Any) -> None:
        load_views()
        # Requests must leave some of the process's 16 database connections to a worker.
        server = _listen(bind, threads=16 if no_worker else 8)
        served_address.save(settings.NODEYARD_URL or _url_of(server))
        self.stdout.write(f"Nodeyard is listening on http://{bind}")
        admin = User.objects.filter(username="admin", is_active=True).first()
        if admin and (sign_in_link or admin.last_login is None):
            path = issue_sign_in_link(admin, actor=Actor.command_line())
            self.stdout.write(
                f"To sign in as admin, open this single-use link within an hour: {public_url()}{path}"
            )
        self.stdout.flush()
        connection.close()
        on_stop_signal(sys.exit)  # waitress shuts down on SystemExit
        if no_worker:
            serving_alone.send(None)
        with nullcontext() if no_worker else running_worker():
            server.run()


def _url_of(server: Any) -> str:
    # If the host name resolves to several addresses, waitress opens a socket for each.
    sockets = getattr(server, "effective_listen", None) or [(server.effective_host, server.effective_port)]
    return served_address.url_of_socket(*sockets[0])


def _listen(bind: str, threads: int) -> Any:
    proxy: dict[str, Any] = {}
    if settings.NODEYARD_TRUSTED_PROXY:
        proxy["trusted_proxy"] = settings.NODEYARD_TRUSTED_PROXY
        proxy["trusted_proxy_headers"] = "x-forwarded-for x-forwarded-proto"
    try:
        return create_server(
            get_wsgi_application(),
            listen=bind,
            threads=threads,
            ident="nodeyard",
            asyncore_use_poll=True,  # select() fails on descriptors above 1023, which a busy worker reaches
            max_request_body_size=32 * 1024 * 1024,
            **proxy,
        )
    except (OSError, ValueError) as error:
        raise CommandError(f"Cannot listen on {bind}: {error}. Pass a free HOST:PORT to --bind.") from None
