"""Finding a chat's secrets in its history, and writing filler over them. All of it blocks."""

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

# An MCP server's variable can be a plain word, which must stay where it gives an event its shape.
_SHAPE = ("jsonrpc", "method", "sessionUpdate", "type", "kind", "status", "stopReason", "promptId", "requestId")
_STREAMED: tuple[Kind, ...] = ("agent_message_chunk", "agent_thought_chunk")
_BATCH_BYTES = 1 << 20


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _streamed_text(event: Event) -> bytes:
    text = dig(event.data, "params", "update", "content", "text") if event.kind in _STREAMED else None
    return _encoded(text) if isinstance(text, str) else b""


def _batches(events: Iterable[Event]) -> Iterator[list[Event]]:
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event.raw)
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


class SecretFinder:
    """Looks for the secrets that have these fingerprints. `known` are values that some of them may have."""

    def __init__(self, fingerprints: Iterable[Fingerprint], known: set[str]) -> None:
        self._known = known
        self.found: dict[Fingerprint, bytes] = {}
        spelt = secrets.spellings(known)
        self._wanted = {
            each: next((spelling for spelling in spelt if secrets.is_of(each, spelling)), None) for each in fingerprints
        }
        self._reach = max((each.length for each in self._wanted), default=1)

    @property
    def is_over(self) -> bool:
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
            self._in_text(text := tail + piece)
            tail = text[-self._reach :]

    def in_log(self, events: Iterable[Event]) -> None:
        """A model says a key a few letters at a time, so the replies are searched as a whole too."""

        def replies() -> Iterator[bytes]:
            for batch in _batches(events):
                self._in_text(b"\n".join(event.raw for event in batch))
                yield b"".join(map(_streamed_text, batch))

        self.in_pieces(replies())

    def masks(self) -> Masks:
        """The filler for each secret that is known or has been found, longest first."""
        spelt = secrets.spellings(self._known | secrets.values_of(self.found.values()))
        # It is as long, since Codex points into its files by byte offset. Digits can be part of a JSON number.
        return {each: (b"9" if each.isdigit() else b"x") * len(each) for each in sorted(spelt, key=len, reverse=True)}


def masked_text(text: str, masks: Masks) -> str:
    return replaced(_encoded(text), masks).decode(errors="surrogatepass")


def _masked(value: Any, masks: Masks) -> Any:
    if isinstance(value, str):
        return masked_text(value, masks)
    if isinstance(value, dict):
        return {key: each if key in _SHAPE and _is_word(each) else _masked(each, masks) for key, each in value.items()}
    return [_masked(each, masks) for each in value] if isinstance(value, list) else value


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and " " not in value


def _masked_event(event: Event, masks: Masks) -> Event:
    if not any(secret in event.raw for secret in masks):
        return event
    return unchecked_event(event.seq, event.at, event.kind, framing.dump(_masked(event.data, masks)))


def _masked_across(events: list[Event], texts: list[bytes], masks: Masks) -> Iterator[Event]:
    """The events, with filler also over a secret that is spread over their streamed texts."""
    whole, start = replaced(b"".join(texts), masks), 0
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
    reach = max(map(len, masks), default=0)
    held: list[Event] = []
    for batch in _batches(events):
        joined = held + batch
        texts = list(map(_streamed_text, joined))
        joined = list(_masked_across(joined, texts, masks))
        # Hold back the last pieces of the reply, in which a secret may begin that ends in the next batch.
        cut, text_held, bytes_held = len(joined), 0, 0
        while cut and text_held < reach and bytes_held < _BATCH_BYTES:
            cut -= 1
            text_held += len(texts[cut])
            bytes_held += len(joined[cut].raw)
        yield from (_masked_event(event, masks) for event in joined[:cut])
        held = joined[cut:]
    yield from (_masked_event(event, masks) for event in held)
