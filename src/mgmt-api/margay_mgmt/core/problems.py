"""Errors as RFC 9457 problems."""

import json
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import psycopg
import sqlalchemy.exc
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

MEDIA_TYPE = "application/problem+json"
MOST_FIELD_ERRORS = 20
LONGEST_FIELD = 200

log = logging.getLogger(__name__)


class FieldError(BaseModel):
    field: str
    detail: str


class BackupPort(BaseModel):
    name: str
    use: str


class BoxPort(BaseModel):
    name: str
    mac: str | None
    link: bool


class ProblemDetails(BaseModel):
    """An error, per RFC 9457. `code` is for programs and `detail` for people."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    errors: list[FieldError]
    backup_ports: list[BackupPort] = Field(default=[], description="Only when a restore needs another `port_map`.")
    box_ports: list[BoxPort] = Field(default=[], description="Likewise.")


# An HTTPException, because FastAPI turns any other error into a 400 while it reads a body.
class Problem(HTTPException):
    def __init__(
        self, status: int, code: str, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail, headers)
        self.status = status
        self.code = code
        self.field = field
        self.errors = [(field, detail)] if field else []
        self.members: dict[str, Any] = {}

    def __str__(self) -> str:
        return self.detail

    def body(self) -> str:
        return json.dumps(
            {
                "type": f"urn:margay:problem:{self.code}",
                "title": HTTPStatus(self.status).phrase,
                "status": self.status,
                "detail": self.detail,
                "code": self.code,
                "errors": [{"field": field, "detail": detail} for field, detail in self.errors],
                **self.members,
            }
        )

    def response(self) -> Response:
        return Response(self.body(), self.status, self.headers, MEDIA_TYPE)


def invalid(errors: Sequence[Mapping[str, Any]], skip: int = 0) -> Problem:
    """The problem for pydantic's `errors()`, without the first `skip` parts of each location and without the input."""
    found = [_field_error(error, skip) for error in errors[:MOST_FIELD_ERRORS]]
    problem = Problem(422, "invalid", "; ".join(f"{field}: {detail}" for field, detail in found[:3]))
    problem.errors = found
    return problem


def handle_errors(app: FastAPI) -> None:
    async def answer(_: Request, error: Exception) -> Response:
        return _as_problem(error).response()

    expected = (HTTPException, RequestValidationError, sqlalchemy.exc.DBAPIError, sqlalchemy.exc.TimeoutError)
    for kind in (*expected, psycopg.Error, Exception):
        app.add_exception_handler(kind, answer)


def _field_error(error: Mapping[str, Any], skip: int) -> tuple[str, str]:
    if error["type"] == "json_invalid":
        return "body", f"Not JSON: {error.get('ctx', {}).get('error', 'bad syntax')}"
    field = ".".join(str(part) for part in error["loc"][skip:]) or "body"
    if error["type"] == "union_tag_invalid":  # pydantic's message quotes the input
        return field[:LONGEST_FIELD], f"{error['ctx']['discriminator']} should be {error['ctx']['expected_tags']}"
    return field[:LONGEST_FIELD], error["msg"].removeprefix("Value error, ")


def _as_problem(error: BaseException | None) -> Problem:
    match error:
        case Problem():
            return error
        case HTTPException():
            code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
            return Problem(error.status_code, code, str(error.detail), headers=error.headers)
        case RequestValidationError():
            return invalid(error.errors(), skip=1)
        case sqlalchemy.exc.DBAPIError():
            return _as_problem(error.orig)
        case psycopg.errors.QueryCanceled():
            return Problem(503, "query_timeout", "The query took too long. Narrow it.")
        case psycopg.errors.UniqueViolation() | psycopg.errors.DeadlockDetected():
            return Problem(409, "conflict", "Another request changed the same thing. Try again.")
        case psycopg.errors.DiskFull():
            return Problem(507, "disk_full", "The database's disk is full.")
        case psycopg.OperationalError() | psycopg.InterfaceError() | sqlalchemy.exc.TimeoutError():
            return Problem(503, "database_unavailable", "The database does not answer.", headers={"Retry-After": "2"})
        case psycopg.Error():
            log.error("The database refused a statement", exc_info=error)
    return Problem(500, "internal_error", "The request failed. The API's log has the cause.")
