"""The sections that say who is told and who approves."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from abgate.study.base import Name, Section


def _address(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+", value):
        raise ValueError(f"{value!r} is not one plain address, such as team@example.com.")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Addresses = Annotated[list[Annotated[Name, AfterValidator(_address)]], BeforeValidator(_listed)]


class Review(Section):
    required: bool = False
    reviewers: Annotated[list[Name], BeforeValidator(_listed)] = Field(default_factory=list)
    timeout_hours: float = Field(72, gt=0, le=24 * 365)


class Alerts(Section):
    to: Addresses = Field(default_factory=list)
    connection: Name = "smtp_default"


class Launch(Section):
    expires_days: float = Field(14, gt=0, le=3650)
