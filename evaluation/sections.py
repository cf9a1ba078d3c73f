"""The base class and value types of all settings, and their validation into a `DataError`."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from numbers import Real
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from evaluation.errors import DataError, choices

# The validation context of a study that a run stored. It met the rules of its own release.
STORED = "stored"


def rule(check: Callable[[str], object]) -> AfterValidator:
    """Make a field validator of `check`, which raises ValueError. Stored studies skip it."""

    def validate(value: str, info: ValidationInfo) -> str:
        if info.context != STORED:
            check(value)
        return value

    return AfterValidator(validate)


def must_be(description: str) -> WrapValidator:
    """Make a field validator that reports any error in a value as "must be `description`"."""

    def validate(value: Any, inner: ValidatorFunctionWrapHandler) -> Any:
        try:
            return inner(value)
        except ValidationError:
            raise PydanticCustomError("must_be", "must be {what}", {"what": description}) from None

    return WrapValidator(validate)


def _one_line(value: str) -> None:
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in value):
        raise ValueError(f"{value!r} must be one line of text, with no control characters.")


def _iso(value: Any) -> Any:
    # pydantic would read 20260101 as seconds since 1970.
    if isinstance(value, int | str) and re.fullmatch(r"(19|20)\d{6}(\d\d){0,3}", str(value)):
        return datetime.strptime(f"{value:0<14}Z", "%Y%m%d%H%M%S%z")
    return datetime.fromisoformat(value) if isinstance(value, str) else value


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[
    datetime, BeforeValidator(_iso), AfterValidator(_utc), must_be("a time such as 2026-03-01")
]
Line = Annotated[str, StringConstraints(min_length=1, max_length=4096), rule(_one_line)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200), rule(_one_line)]


class Section(BaseModel):
    """A frozen group of settings that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, serialize_by_alias=True, extra="forbid"
    )

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        given = cls.expand(given)
        if not isinstance(given, dict):
            return given
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in keys:
                raise ValueError(f"There is no key {key!r}. {choices(str(key), keys)}")
        # A key with nothing after it means the default.
        return {key: value for key, value in given.items() if value is not None}

    @model_validator(mode="after")
    def _checked(self, info: ValidationInfo) -> Self:
        if info.context != STORED:
            self.check()
        return self

    def check(self) -> None:
        """Raise ValueError if the values contradict each other. Stored studies skip it."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Rewrite a section's short form, such as a bare path, as its keys."""
        return given


S = TypeVar("S", bound=Section)


def parse_section(kind: type[S], content: object, origin: str) -> S:
    """Validate `content`, or raise a DataError whose lines begin with `origin` and the key."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        raise DataError("\n".join(_message(origin, e) for e in error.errors()[:10])) from None


def _message(origin: str, error: ErrorDetails) -> str:
    steps = [str(step) for step in error["loc"] if not str(step).startswith(("(", "[key]"))]
    where = f"{origin}: {'.'.join(steps)}" if steps else origin
    if error["type"] == "missing":
        return f"{where} is missing. Add it."
    if error["type"] == "value_error":
        return f"{where}: {error['msg'].removeprefix('Value error, ')}"
    rule = "a set of `key: value` pairs" if error["type"] in ("model_type", "dict_type") else None
    message = f"must be {rule}" if rule else error["msg"].replace("Input should", "must")
    given = error["input"]
    if isinstance(given, str) and "://" not in given:
        return f"{where} is {given[:60]!r}, but {message}."
    if isinstance(given, Real):
        return f"{where} is {given}, but {message}."
    return f"{where} is not valid: it {message}."
