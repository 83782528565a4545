import sqlite3
from contextlib import closing
from functools import cached_property

from django.db.backends.base.operations import BaseDatabaseOperations
from django.db.backends.sqlite3 import base, features, operations


class DatabaseOperations(operations.DatabaseOperations):
    compiler_module = "controlplane.sqlite.compiler"
    integer_field_range = BaseDatabaseOperations.integer_field_range  # the ranges that PostgreSQL has


class DatabaseFeatures(features.DatabaseFeatures):
    @cached_property
    def max_query_params(self) -> int:  # type: ignore[override]
        """Django always assumes 999, and would insert only 20 runs with each statement."""
        with closing(sqlite3.connect(":memory:")) as database:
            return database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures
    ops_class = DatabaseOperations
