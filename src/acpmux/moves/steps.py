"""The steps of moves and syncs. Each pairs the method that asks another machine with the function that does it here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Struct

from acpmux.moves.destination import Destination
from acpmux.moves.folder_steps import FolderSteps
from acpmux.moves.source import Source
from acpmux.moves.step_context import StepContext
from acpmux.wire.methods import Method
from acpmux.wire.methods import moves as methods

P = TypeVar("P", bound=Struct)
R = TypeVar("R")


@dataclass(frozen=True)
class Roles:
    """The objects that do this machine's steps."""

    source: Source
    destination: Destination
    folders: FolderSteps


@dataclass(frozen=True)
class Step(Generic[P, R]):
    """One call to one end of a move or a sync, with parameters `P` and a result `R`."""

    method: Method[P, R]
    function_of: Callable[[Roles], Callable[[P, StepContext], Awaitable[R]]]


FOLDER_SEND = Step(methods.FOLDER_SEND, lambda here: here.folders.send)
FOLDER_RECEIVE = Step(methods.FOLDER_RECEIVE, lambda here: here.destination.receive_folder)
FOLDER_UNDO = Step(methods.FOLDER_UNDO, lambda here: here.folders.undo)

OFFER = Step(methods.OFFER, lambda here: here.source.offer)
FREEZE = Step(methods.FREEZE, lambda here: here.source.freeze)
INTERRUPT = Step(methods.INTERRUPT, lambda here: here.source.interrupt)
SEND_CHATS = Step(methods.SEND_CHATS, lambda here: here.source.send_chats)
THAW = Step(methods.THAW, lambda here: here.source.thaw)
RELEASE = Step(methods.RELEASE, lambda here: here.source.release)
DELIVERED = Step(methods.DELIVERED, lambda here: here.source.delivered)

CHECK = Step(methods.CHECK, lambda here: here.destination.check)
TAKE_CHATS = Step(methods.TAKE_CHATS, lambda here: here.destination.take_chats)
LOAD = Step(methods.LOAD, lambda here: here.destination.load)
ADOPT = Step(methods.ADOPT, lambda here: here.destination.adopt)
VERDICT = Step(methods.VERDICT, lambda here: here.destination.verdict)
DELIVER = Step(methods.DELIVER, lambda here: here.destination.deliver)
