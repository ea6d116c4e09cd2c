"""The messages that two workers exchange in a sync.

Each side says hello, and the sender makes its offer. The receiver then makes one request at a time, and ends with
`DONE`. mypy checks these types where a message is made, and `shapes.fits` checks them where it arrives. Whether a
message's paths and snapshots are safe to use is then for `vetting` to say.
"""

# No `from __future__ import annotations`: `shapes.fits` reads these annotations, and would have to evaluate them.

from typing import Annotated, Generic, TypedDict, TypeVar

from acpmux.folders.sync.protocol.shapes import is_count, is_section, is_text, matching

Count = Annotated[int, is_count]
Text = Annotated[str, is_text]
ObjectId = Annotated[str, matching("[0-9a-f]{40}|[0-9a-f]{64}")]
LfsId = Annotated[str, matching("[0-9a-f]{64}")]
FileEntry = Annotated[str, matching(r"\d{6} [0-9a-f]{40}")]
"""A file's mode and blob. The blob becomes a file name on the receiver, so nothing else is accepted."""
FilterName = Annotated[str, matching(r"[^\s\0]+")]
SectionChanges = Annotated[dict[str, str | None], is_section]


class Hello(TypedDict):
    """The part of a hello that every version of the protocol has."""

    version: Count


class SenderHello(Hello):
    """Says which folder is being sent."""

    id: str
    name: Text


class ReceiverHello(Hello):
    """Says what the sender must know before it scans its folder."""

    dry: bool
    empty: bool
    """The receiver has no copy yet, so the sender can start to pack all of its history."""
    old_includes: list[Text]
    """The included files that the receiver has from release 0.1.0, which did not note whom they were included for."""


class Stamp(TypedDict):
    """An `ancestry.SnapshotStamp`, with the limits on one that arrives."""

    digest: str
    seen: dict[Text, Count]


class Included(TypedDict):
    """What the sender knows of one included file. `grants.Grant` describes the fields."""

    to: list[Text]
    versions: list[str]


class Offer(TypedDict):
    """Describes the snapshot that the sender has just taken."""

    digest: str
    size: Count
    ancestors: dict[Text, Stamp]
    included: dict[Text, Included]
    filters: dict[Text, dict[FilterName, bool]]
    """For each repository, the filters that matter in it, and whether each works on the sender."""


Asked = TypeVar("Asked")
Answer = TypeVar("Answer")


class Request(Generic[Asked]):
    """A kind of request from the receiver: its name in the stream, and the type of its details."""

    def __init__(self, name: str, asked: type[Asked]) -> None:
        self.name = name
        self.asked = asked


class Question(Request[Asked], Generic[Asked, Answer]):
    """A request that is answered with one message. The other requests are answered with runs of bytes."""

    def __init__(self, name: str, asked: type[Asked], answer: type[Answer]) -> None:
        super().__init__(name, asked)
        self.answer = answer


class InRepository(TypedDict):
    """Names one repository of the folder, by its prefix in the snapshot."""

    prefix: str


class AskSnapshot(TypedDict):
    """Names the wanted snapshot, and those that the receiver has, nearest first."""

    digest: str
    known: list[str]


class SnapshotDelta(TypedDict):
    """A snapshot, as its differences from the known snapshot `start`, or from nothing."""

    start: str | None
    delta: dict[Text, SectionChanges] | None
    """None if the sender does not have the wanted snapshot."""


SNAPSHOT = Question("snapshot", AskSnapshot, SnapshotDelta)


class Needs(TypedDict):
    """What a copy of one of the sender's repositories must have."""

    needs: list[ObjectId]
    shallow: list[ObjectId]
    key: Text
    """Is equal for two worktrees of one repository, and does not reveal its path."""
    lfs: list[LfsId]
    """Every LFS object that the sender has stored."""


NEEDS = Question("needs", InRepository, Needs)

STORED = Question("stored", InRepository, dict[Text, ObjectId])
"""Asks for the staged blob of each filtered file that has not been edited on the sender."""


class AskDescends(InRepository):
    """Asks whether the sender's HEAD descends from the commit `old`."""

    old: ObjectId


DESCENDS = Question("descends", AskDescends, bool)


class AskSettled(TypedDict):
    """Asks what the sender remembers of a worktree landing from the receiver, made on top of these ancestors."""

    ancestors: list[str]
    seen: dict[Text, Count]


class SettledLanding(TypedDict):
    """The fields of a `settled.Settled`."""

    own: dict[Text, FileEntry | None]
    far: dict[Text, FileEntry | None]
    commit: str
    is_merged: bool
    is_removed: bool
    by_receiver: bool


class FoundSettled(TypedDict):
    """The landing that the sender remembers, if there is one."""

    landing: SettledLanding | None


SETTLED = Question("settled", AskSettled, FoundSettled)


class AskReaches(InRepository):
    """Asks which of `commits` and `blobs` the sender's `tips` reach. A dry run asks, since it fetches no history."""

    tips: list[ObjectId]
    known: list[ObjectId]
    """The receiver's own tips."""
    commits: list[ObjectId]
    blobs: list[ObjectId]


REACHES = Question("reaches", AskReaches, list[str])


class HistoryRange(InRepository):
    """The history that the receiver lacks: what `wants` reach and `haves` do not, and these LFS objects."""

    wants: list[ObjectId]
    haves: list[ObjectId]
    lfs: list[LfsId]


class AskMeasure(TypedDict):
    """Asks how large these histories and files are."""

    packs: list[HistoryRange]
    blobs: list[ObjectId]


class Sizes(TypedDict):
    """The bytes of history and of files that the sender would send."""

    packs: Count
    blobs: Count


MEASURE = Question("measure", AskMeasure, Sizes)


class AskPack(HistoryRange):
    """Asks for a pack of history."""

    whole: bool
    """The receiver has none of the history, and wants the pack's index too."""
    shallow: list[ObjectId]
    """The commits at which the receiver's history is cut off."""


PACK = Request("pack", AskPack)


class AskBlobs(TypedDict):
    """Asks for the contents of files."""

    blobs: list[ObjectId]
    base: str | None
    """The digest of the ancestor, if a merge wants earlier versions from it."""


BLOBS = Request("blobs", AskBlobs)


class AskLfs(InRepository):
    """Asks for those of these LFS objects that the travelling history points at."""

    lfs: list[LfsId]


LFS = Request("lfs", AskLfs)


class Done(TypedDict):
    """Ends the sync. The sender does not reply."""

    estimate: Count
    """After a dry run, the bytes that a real one would have fetched. Otherwise 0."""


DONE = Request("done", Done)


class Envelope(TypedDict):
    """The part of a request that says which kind it is."""

    ask: str
