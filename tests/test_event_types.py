"""The types of events agree with each other, and with what is really logged."""

import json
import sqlite3
from pathlib import Path
from typing import get_args, get_overloads, get_type_hints

import msgspec
import pytest

from acpmux.chats.change import Change
from acpmux.store import log
from acpmux.wire import events


def data_by_kind(union):
    pairs = map(get_args, get_args(union))
    return {kind: data for kinds, data in pairs for kind in get_args(kinds)}


def test_the_writer_the_store_and_clients_know_the_same_data_for_every_kind():
    declared = data_by_kind(events.Event)
    assert set(declared) == set(get_args(events.Kind))
    assert data_by_kind(log.Event) == declared
    own_overloads = map(get_type_hints, get_overloads(Change.log)[1:])
    written = {get_args(hints["kind"])[0]: hints["data"] for hints in own_overloads}
    assert written == {kind: declared[kind] for kind in get_args(events.OwnKind)}


@pytest.mark.parametrize(
    "store", sorted(Path(__file__).parent.glob("formats/*/store.sql")), ids=lambda path: path.parent.name
)
def test_what_each_release_logged_fits_the_types(store):
    db = sqlite3.connect(":memory:")
    db.executescript(store.read_text())
    logged = db.execute("SELECT kind, data FROM events").fetchall()
    db.close()
    assert logged
    declared = data_by_kind(events.Event)
    for kind, raw in logged:
        data = json.loads(raw)
        assert msgspec.convert(data, declared[kind]) == data  # which would drop a key that the type lacks
