"""Tokens, context and cost, as agents report them.

A prompt's response gives that turn's tokens, or with some agents a running total. `usage_update` gives the context,
and a running total of the cost.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard, TypeVar, cast

from msgspec.structs import replace

from acpmux.store.marks import Spent
from acpmux.wire.framing import Json, dig
from acpmux.wire.results import Tokens, Usage
from acpmux.wire.text import mend

N = TypeVar("N", int, float)

_KINDS = tuple(Tokens.__annotations__)
_LARGEST = 1 << 53
_CURRENCY_CHARS = 20


def _is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and 0 <= value < _LARGEST


def added(tables: Iterable[Mapping[str, N]]) -> dict[str, N]:
    """Sum several tables key by key. Rounding keeps the errors of floats out of costs."""
    sums: dict[str, N] = {}
    for table in tables:
        for key, value in table.items():
            sums[key] = round(sums.get(key, 0) + value, 9)
    return sums


def at_start(spent: Spent, *, running_totals: bool) -> Spent:
    """Prepare for a new agent process. If the agent reports running totals of tokens, those begin again at 0."""
    return replace(spent, token_meter={} if running_totals else None)


def after_turn(spent: Spent, response: Json) -> Spent:
    """Add the tokens that the response to a prompt reports."""
    given = {}
    for kind in _KINDS:
        count = dig(response, "result", "usage", f"{kind}Tokens")
        if _is_count(count):
            given[kind] = count
    # Work out a missing total. Otherwise the total over several turns could be less than its parts.
    if "total" not in given and given.keys() >= {"input", "output"}:
        given["total"] = given["input"] + given["output"]
    if not given:
        return spent
    if spent.token_meter is None:
        return replace(spent, tokens=added([spent.tokens, given]))
    before = spent.token_meter
    if any(count < before.get(kind, 0) for kind, count in given.items()):
        # A running total that falls has begun again, as with a new session.
        before = {}
    more = {kind: count - before.get(kind, 0) for kind, count in given.items()}
    return replace(spent, tokens=added([spent.tokens, more]), token_meter=before | given)


def after_update(spent: Spent, update: Json, session: str | None) -> Spent:
    """Take in the context and the cost that a `usage_update` reports."""
    used = update.get("used")
    size = update.get("size")
    if _is_count(used) and _is_count(size):
        spent = replace(spent, context=(used, size))
    amount = dig(update, "cost", "amount")
    currency = dig(update, "cost", "currency")
    if type(amount) not in (int, float) or not 0 <= amount < _LARGEST or not isinstance(currency, str):
        return spent
    currency = mend(currency[:_CURRENCY_CHARS])
    # Some agents' totals go on after a restart, and some begin again. Only a fall or a new session shows which.
    more = amount
    if spent.meter:
        last_session, last_currency, last_amount = spent.meter
        if (last_session, last_currency) == (session, currency) and last_amount <= amount:
            more = amount - last_amount
    return replace(spent, cost=added([spent.cost, {currency: more}]), meter=(session, currency, amount))


def tokens_of(counts: Mapping[str, int]) -> Tokens | None:
    """The counts with a key for every kind of token, or None if the agent reported none."""
    return cast(Tokens, {kind: counts.get(kind) for kind in _KINDS}) if counts else None


def shown(spent: Spent) -> Usage:
    """What a chat has used, as clients see it."""
    return {
        "tokens": tokens_of(spent.tokens),
        "context": {"used": spent.context[0], "size": spent.context[1]} if spent.context else None,
        "cost": spent.cost or None,
    }
