"""Finds a chat's secrets in its history, and writes filler over them. This is slow, so run it in a thread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from acpmux.agents.carriers.carrier import replaced
from acpmux.chats import secrets
from acpmux.store.chats import Fingerprint
from acpmux.store.log import Event, unchecked_event
from acpmux.wire import framing
from acpmux.wire.events import Kind
from acpmux.wire.framing import dig

Masks = dict[bytes, bytes]
"""Each spelling of a secret, with the filler that replaces it."""

# A secret, such as an MCP server's variable, can be a plain word. Under these keys a word gives an event its shape,
# and so is never masked.
_SHAPE = ("jsonrpc", "method", "sessionUpdate", "type", "kind", "status", "stopReason", "promptId", "requestId")
_STREAMED: tuple[Kind, ...] = ("agent_message_chunk", "agent_thought_chunk")
_BATCH_BYTES = 1 << 20


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _streamed_text(event: Event) -> bytes:
    text = dig(event.data, "params", "update", "content", "text") if event.kind in _STREAMED else None
    return _encoded(text) if isinstance(text, str) else b""


def _batches(events: Iterable[Event]) -> Iterator[list[Event]]:
    batch = []
    size = 0
    for event in events:
        batch.append(event)
        size += len(event.raw)
        if size > _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    yield batch


class SecretFinder:
    """Looks for the secrets that have these fingerprints. `known` are values that some of them may have."""

    def __init__(self, fingerprints: Iterable[Fingerprint], known: set[str]) -> None:
        self._known = known
        self.found: dict[Fingerprint, bytes] = {}
        spelt = secrets.spellings(known)
        self._wanted: dict[Fingerprint, bytes | None] = {}
        """The secrets that are not found yet, each with its spelling if that is known."""
        for fingerprint in fingerprints:
            fitting = (spelling for spelling in spelt if secrets.is_of(fingerprint, spelling))
            self._wanted[fingerprint] = next(fitting, None)
        self._reach = max((fingerprint.length for fingerprint in self._wanted), default=1)

    @property
    def is_over(self) -> bool:
        """Whether every secret has been found."""
        return not self._wanted

    def _in_text(self, text: bytes) -> None:
        for fingerprint, known in list(self._wanted.items()):
            spelling = known or secrets.find(fingerprint, text)  # a plain search is many times faster
            if spelling and spelling in text:
                self.found[fingerprint] = spelling
                del self._wanted[fingerprint]

    def in_pieces(self, pieces: Iterable[bytes]) -> None:
        """Search a text that comes in pieces."""
        tail = b""
        for piece in pieces:
            if self.is_over:
                return
            text = tail + piece
            self._in_text(text)
            tail = text[-self._reach :]

    def in_log(self, events: Iterable[Event]) -> None:
        """Search each event, and also the replies as a whole, since a model says a key a few letters at a time."""

        def replies() -> Iterator[bytes]:
            for batch in _batches(events):
                self._in_text(b"\n".join(event.raw for event in batch))
                yield b"".join(map(_streamed_text, batch))

        self.in_pieces(replies())

    def masks(self) -> Masks:
        """The filler for each secret that is known or has been found, longest first."""
        spelt = secrets.spellings(self._known | secrets.values_of(self.found.values()))
        # Filler is as long as its secret, since Codex points into its files by byte offset. A secret of only digits
        # gets digits, since it can be part of a JSON number.
        masks = {}
        for spelling in sorted(spelt, key=len, reverse=True):
            filler = b"9" if spelling.isdigit() else b"x"
            masks[spelling] = filler * len(spelling)
        return masks


def masked_text(text: str, masks: Masks) -> str:
    return replaced(_encoded(text), masks).decode(errors="surrogatepass")


def _masked(value: Any, masks: Masks) -> Any:
    if isinstance(value, str):
        return masked_text(value, masks)
    if isinstance(value, dict):
        return {key: item if key in _SHAPE and _is_word(item) else _masked(item, masks) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, masks) for item in value]
    return value


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and " " not in value


def _masked_event(event: Event, masks: Masks) -> Event:
    if not any(secret in event.raw for secret in masks):
        return event
    return unchecked_event(event.seq, event.at, event.kind, framing.dump(_masked(event.data, masks)))


def _masked_across(events: list[Event], texts: list[bytes], masks: Masks) -> Iterator[Event]:
    """The events, with filler also over a secret that is spread over their streamed texts."""
    whole = replaced(b"".join(texts), masks)
    start = 0
    for event, text in zip(events, texts, strict=True):
        piece = whole[start : start + len(text)]
        start += len(text)
        if piece == text:
            yield event
        else:
            data = framing.load(event.raw)
            data["params"]["update"]["content"]["text"] = piece.decode(errors="surrogatepass")
            yield unchecked_event(event.seq, event.at, event.kind, framing.dump(data))


def masked_log(events: Iterable[Event], masks: Masks) -> Iterator[Event]:
    """The events, with filler over every secret."""
    reach = max(map(len, masks), default=0)
    waiting: list[Event] = []
    for batch in _batches(events):
        joined = waiting + batch
        texts = list(map(_streamed_text, joined))
        joined = list(_masked_across(joined, texts, masks))
        # The last pieces of the reply wait for the next batch, since a secret may begin in them and end there.
        cut = len(joined)
        text_waiting = 0
        bytes_waiting = 0
        while cut and text_waiting < reach and bytes_waiting < _BATCH_BYTES:
            cut -= 1
            text_waiting += len(texts[cut])
            bytes_waiting += len(joined[cut].raw)
        yield from (_masked_event(event, masks) for event in joined[:cut])
        waiting = joined[cut:]
    yield from (_masked_event(event, masks) for event in waiting)
