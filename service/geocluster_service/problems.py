"""Errors as clients see them: a stable code, an HTTP status and a sentence (RFC 9457)."""

import errno
from http import HTTPStatus
from typing import Self

import msgspec

from geocluster_core.errors import DeviceError, InputError, MissingExtraError
from geocluster_service.spelling import as_parameters

MEDIA_TYPE = "application/problem+json"
STATUSES = {
    "invalid_json": 400,
    "invalid_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_index": 404,
    "unknown_job": 404,
    "unknown_shape": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "canceled": 409,
    "conflict": 409,
    "limit_exceeded": 413,
    "unsupported_encoding": 415,
    "invalid_input": 422,
    "missing_extra": 422,
    "too_many_jobs": 429,
    "client_left": 499,
    "bad_index_file": 500,
    "build_failed": 500,
    "internal_error": 500,
    "deadline_exceeded": 503,
    "device_error": 503,
    "index_unavailable": 503,
    "not_ready": 503,
    "overloaded": 503,
    "disk_full": 507,
}


class RefusalError(InputError):
    """A request that is turned down, with one of the codes in `STATUSES`."""

    def __init__(self, code: str, cause: str, row: int | None = None, subject: str = "row") -> None:
        super().__init__(cause, row, subject)
        self.code = code


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why a request or a build failed. Programs should go by `code`."""

    code: str
    status: int
    title: str
    detail: str
    # The shape or point at fault, counted from 0, if one is.
    row: int | None = None

    @classmethod
    def coded(cls, code: str, detail: str, row: int | None = None) -> Self:
        status = STATUSES.get(code, 422)
        title = "Client Closed Request" if code == "client_left" else HTTPStatus(status).phrase
        # A detail may quote input of any length, with halves of surrogate pairs in it.
        return cls(code, status, title, detail[:2000].encode(errors="replace").decode(), row)

    def refusal(self) -> RefusalError:
        """The error that this problem stands for."""
        if self.row is None:
            return RefusalError(self.code, self.detail)
        subject, _, cause = self.detail.partition(f" {self.row}: ")
        return RefusalError(self.code, cause, self.row, subject)

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """An unforeseen error keeps its message, which may hold anything, for the log."""
        match error:
            case InputError():
                return cls.coded(error.code, as_parameters(str(error)), error.row)
            case DeviceError() | MissingExtraError():
                return cls.coded(error.code, str(error))
            case RecursionError():
                return cls.coded("limit_exceeded", "the input is nested too deeply")
            case MemoryError():
                return cls.coded("overloaded", "the server is out of memory")
            case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
                return cls.coded("disk_full", "there is no room left in the models folder")
        return cls.coded("internal_error", "an unexpected error, which is in the server's log")
