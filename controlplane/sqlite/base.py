from django.db.backends.base.operations import BaseDatabaseOperations
from django.db.backends.sqlite3 import base, operations


class DatabaseOperations(operations.DatabaseOperations):
    compiler_module = "controlplane.sqlite.compiler"
    integer_field_range = BaseDatabaseOperations.integer_field_range  # the ranges that PostgreSQL has


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
