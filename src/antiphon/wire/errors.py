"""Errors in OpenAI's shape, and the decoding step that raises most of them."""

import logging
import re
from typing import NamedTuple, TypeVar

import msgspec

from antiphon.wire.nesting import DEEPEST, is_too_deep

T = TypeVar("T")


class ApiError(Exception):
    """An error that the client is told about."""

    def __init__(
        self, message: str, *, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code
        self.status = status

    @property
    def type(self) -> str:
        if self.status == 429:
            return "rate_limit_error"
        return "server_error" if self.status >= 500 else "invalid_request_error"

    def body(self) -> dict[str, str | None]:
        return {"message": self.message, "type": self.type, "param": self.param, "code": self.code}


def unsupported(param: str, reason: str = "") -> ApiError:
    """The refusal of a field that would change the result and cannot be honoured."""
    message = f"Unsupported parameter: '{param}'. {reason}".rstrip()
    return ApiError(message, param=param, code="unsupported_parameter")


def internal_error(fault: BaseException) -> ApiError:
    """Log a bug, and tell the client no more than that there was one."""
    logging.getLogger("antiphon").error("Unexpected error", exc_info=fault)
    return ApiError("The server had an internal error.", status=500, code="server_error")


def not_found(kind: str, identifier: str, param: str) -> ApiError:
    return ApiError(
        f"{kind} with id {identifier[:100]!r} not found.", param=param, code="not_found", status=404
    )


class Fault(NamedTuple):
    """Where a document departs from its type, and how."""

    path: str
    code: str
    detail: str


_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
_VALUE = re.compile(r"Invalid (?:enum )?value (.*)", re.DOTALL)
_WRONG_TYPE = re.compile(r"Expected `[^`]*`, got")


def locate(error: msgspec.ValidationError, within: str = "") -> Fault:
    """Read the path and the kind of fault from msgspec's message, which is all that it offers."""
    detail, _, where = str(error).partition(" - at `$")
    path = within + where.removesuffix("`").removesuffix("[...]")
    if field := _FIELD.fullmatch(detail):
        code = "missing_required_parameter" if field[1] == "missing required" else "unknown_parameter"
        return Fault(f"{path}.{field[2]}".lstrip("."), code, detail)
    if value := _VALUE.fullmatch(detail):
        return Fault(path.lstrip("."), "unsupported_value", value[1])
    code = "invalid_type" if _WRONG_TYPE.match(detail) else "invalid_value"
    return Fault(path.lstrip("."), code, detail.replace("`", ""))


_MESSAGES = {
    "missing_required_parameter": "Missing required parameter: '{path}'.",
    "unknown_parameter": "Unknown parameter: '{path}'.",
    "unsupported_value": "Unsupported value for '{path}': {detail}.",
    "invalid_type": "Invalid type for '{path}': {detail}.",
    "invalid_value": "Invalid value for '{path}': {detail}.",
}


def invalid(error: msgspec.ValidationError, within: str) -> ApiError:
    path, code, detail = locate(error, within)
    message = _MESSAGES[code].format(path=path[:200] or "body", detail=detail[:200])
    return ApiError(message, param=path[:200] or None, code=code)


def decode(decoder: msgspec.json.Decoder[T], data: bytes | str | msgspec.Raw, within: str = "") -> T:
    """Decode a client's JSON, which sits at the path `within`. Raises `ApiError`."""
    try:
        if isinstance(data, bytes) and not data.isascii():
            data.decode()  # msgspec does not check the parts that it keeps raw, and some are echoed.
        if not isinstance(data, msgspec.Raw) and is_too_deep(data):  # A part has been checked with its whole.
            raise ApiError(f"The JSON nests more than {DEEPEST} deep.", code="invalid_json")
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        raise invalid(error, within) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ApiError(f"The body is not valid JSON: {error}.", code="invalid_json") from None
