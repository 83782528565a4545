"""The product's URLs, which must not be imported while a transaction is open."""

from django.db import connection

from controlplane.urls import *  # noqa: F403

assert not connection.in_atomic_block, "the views were imported inside a transaction"
