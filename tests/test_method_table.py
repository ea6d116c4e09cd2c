"""The columns of the method table fit the methods' parameters, and the clients' retries follow them."""

import msgspec
import pytest

from acpmux.wire import retries
from acpmux.wire.methods import METHODS
from acpmux.wire.table import Route


def test_each_row_has_the_parameters_that_its_columns_read():
    for method in METHODS.values():
        takes = {field.encode_name for field in msgspec.structs.fields(method.params)}
        routed_by = {Route.HERE: None, Route.MACHINE: "machine"}.get(method.route, "sessionId")
        assert {routed_by, method.repeat.needs} - {None} <= takes, method.name
        assert not {"machine", "sessionId"} <= takes, f"{method.name} could be routed in two ways"
        assert not (method.scoped and "machine" in takes), f"{method.name} lets a scoped browser choose a machine"


@pytest.mark.parametrize(
    ("name", "params", "is_repeated"),
    [
        ("info", {}, True),
        ("remove", {}, False),
        ("fork", {"key": "k"}, True),
        ("fork", {"key": None}, False),
        ("send", {"promptId": "p"}, True),
        ("send", {}, False),
        ("of_a_newer_daemon", {}, False),
    ],
)
def test_a_call_that_may_have_taken_effect_is_repeated_only_if_its_row_allows(name, params, is_repeated):
    repeatable = retries.is_repeatable(f"_acpmux/{name}", params)
    assert retries.may_retry("machine.disconnected", repeatable=repeatable) == is_repeated
    assert retries.may_retry("chat.transferred", repeatable=repeatable)
    assert not retries.may_retry("chat.not_found", repeatable=repeatable)
