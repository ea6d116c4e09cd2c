"""What a merge has to tell the person: why it cannot be made, or what it did that they might not expect."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from acpmux.folders.failures import conflict, examples, printable
from acpmux.folders.merging.listings import Clash
from acpmux.wire.errors import AcpmuxError

_MOST_CAUSES = 6
_CLASHES = {
    Clash.SAME_LINES: "Both machines changed the same lines of {paths}.",
    Clash.NOT_TEXT: "Both machines changed {paths}, which cannot be merged line by line.",
    Clash.BOTH_ADDED: "Both machines added {paths}, with different contents.",
    Clash.DELETED_BY_RECEIVER: "{Receiver} deleted {paths}, which {sender} changed.",
    Clash.DELETED_BY_SENDER: "{Sender} deleted {paths}, which {receiver} changed.",
}


class Outcome:
    """Collects a merge's conflicts and notes while it is being worked out."""

    def __init__(self, *, person_receives: bool = True) -> None:
        """`person_receives` says at which end the command ran, since that end is called "this machine"."""
        names = ("this machine", "the other machine")
        self.receiver, self.sender = names if person_receives else reversed(names)
        self._causes: list[str] = []
        self._paths: set[str] = set()
        self.clashes: dict[str, Clash] = {}
        """The files that both sides changed, and that cannot be merged."""
        self.merged: list[str] = []
        """Sentences for the receipt and the agent. The agent reads them on either machine, so they name neither."""
        self.left: dict[str, str] = {}
        self.renamed: dict[str, str] = {}
        """The new path of each file whose edits followed a rename."""

    @property
    def has_conflicts(self) -> bool:
        return bool(self._causes or self.clashes)

    @property
    def paths(self) -> list[str]:
        return sorted({*self._paths, *self.clashes})

    def conflict(self, cause: str, paths: Iterable[str] = ()) -> None:
        self._causes.append(printable(cause))
        self._paths.update(paths)

    def note(self, sentence: str) -> None:
        self.merged.append(printable(sentence))

    def error(self, *, is_related: bool) -> AcpmuxError:
        """The error that reports all the conflicts. `is_related` is whether the folders have an ancestor."""
        causes = [*self._causes, *self._clash_causes(self.clashes)]
        if not is_related and self.clashes:
            why = "They were never synced, or one was emptied or made anew since"
            differ = f"The two folders differ in {examples(sorted(self.clashes))}. {why}."
            causes = [*self._causes, differ]
        if len(causes) > _MOST_CAUSES:
            causes[_MOST_CAUSES:] = [f"There are {len(causes) - _MOST_CAUSES} more conflicts."]
        error = conflict("", self.paths)
        return AcpmuxError(error.reason, " ".join([*causes, "Nothing changed."]), **error.details)

    def _clash_causes(self, clashes: Mapping[str, Clash]) -> list[str]:
        names = {"receiver": self.receiver, "sender": self.sender}
        names |= {key.capitalize(): name.capitalize() for key, name in names.items()}
        causes = []
        for kind, sentence in _CLASHES.items():
            paths = sorted(path for path, clash in clashes.items() if clash is kind)
            if paths:
                causes.append(sentence.format(paths=examples(paths), **names))
        return causes


def ref_in_words(name: str, prefix: str = "") -> str:
    """A branch or tag as the person calls it, with its repository if that is a nested one."""
    words = name.removeprefix("refs/heads/")
    if name.startswith("refs/tags/"):
        words = f"the tag {name.removeprefix('refs/tags/')}"
    return f"{words} (in {prefix[:-1]})" if prefix else words
