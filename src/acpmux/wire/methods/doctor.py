"""The entry of the method table that examines machines, and its types."""

from typing import Literal, TypedDict

from acpmux.wire.params import Params
from acpmux.wire.table import Access, Repeat, add

State = Literal["ok", "warning", "problem"]
"""How a check came out. A problem keeps some chat of the person's from working, and a warning does not."""


class Examine(Params):
    target: str | None = None
    """One machine. With none, this one and all that it dials."""


class Finding(TypedDict):
    machine: str
    check: str
    state: State
    detail: str
    fix: str | None


class Findings(TypedDict):
    ok: bool
    findings: list[Finding]


DOCTOR = add(
    "_acpmux/doctor",
    Examine,
    Findings,
    Access.PERSON,
    "Examine machines, and give each fix.",
    "doctor-v1",
    repeat=Repeat.SAFE,
)
