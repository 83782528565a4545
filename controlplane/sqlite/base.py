import sqlite3

from django.db.backends.base.operations import BaseDatabaseOperations
from django.db.backends.sqlite3 import base, features, operations


class DatabaseOperations(operations.DatabaseOperations):
    compiler_module = "controlplane.sqlite.compiler"
    integer_field_range = BaseDatabaseOperations.integer_field_range  # the ranges that PostgreSQL has


class DatabaseFeatures(features.DatabaseFeatures):
    # Django always assumes 999, and would insert only 20 runs with each statement.
    max_query_params = 32_766 if sqlite3.sqlite_version_info >= (3, 32) else 999


class DatabaseWrapper(base.DatabaseWrapper):
    features_class = DatabaseFeatures
    ops_class = DatabaseOperations
