"""Checks values as the ORM turns them into SQL. Stored rows and raw SQL, as in a restore, are not checked."""

from collections.abc import Iterator
from typing import Any

from django.db import DataError
from django.db.models import Case, Value
from django.db.models.sql import compiler
from django.db.models.sql.compiler import SQLAggregateCompiler, SQLDeleteCompiler

from controlplane import storable

__all__ = [
    "SQLAggregateCompiler",
    "SQLCompiler",
    "SQLDeleteCompiler",
    "SQLInsertCompiler",
    "SQLUpdateCompiler",
]


class SQLCompiler(compiler.SQLCompiler):
    def as_sql(self, *arguments: Any, **options: Any) -> Any:
        sql, parameters = super().as_sql(*arguments, **options)
        if any(isinstance(one, str) and "\0" in one for one in parameters):
            raise DataError("A query cannot look for a NUL character.")
        return sql, parameters


class SQLInsertCompiler(compiler.SQLInsertCompiler):
    def prepare_value(self, field: Any, value: Any) -> Any:
        _check(field, value)
        return super().prepare_value(field, value)


class SQLUpdateCompiler(compiler.SQLUpdateCompiler):
    def as_sql(self) -> Any:  # type: ignore[override]
        for field, _, value in self.query.values:  # type: ignore[attr-defined]
            _check(field, value)
        return super().as_sql()


def _check(field: Any, value: Any) -> None:
    if field.model.__module__ == "__fake__":  # a migration must be able to rewrite any row that is stored
        return
    for literal in _literals(value):
        if problem := storable.problem(field, literal):
            raise DataError(f"{field} cannot be stored. {problem}")


def _literals(value: Any) -> Iterator[Any]:
    """What the database itself computes, such as `F("count") + 1`, is not known here."""
    if isinstance(value, Case):  # as `bulk_update` writes
        for result in (*(case.result for case in value.cases), value.default):
            yield from _literals(result)
    elif isinstance(value, Value):
        yield value.value
    elif not hasattr(value, "resolve_expression"):
        yield value
