"""Text as the search index holds it, the query that finds it, and the snippet that shows it."""

from __future__ import annotations

import re
import sqlite3
import unicodedata
from collections import Counter

from acpmux.wire.text import visible

# `visible` leaves no control character in the text, so these cannot be taken for any.
OPEN = "\x01"
CLOSE = "\x02"
_GAP = "\x03"
_BREAK = "\x04"
# The scripts that put no space between words, or, as in Korean, none between a word and its particles.
_UNSPACED_BLOCKS = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1100, 0x11FF),  # Hangul's separate letters
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1BFF),  # the Tai scripts, Buginese, Balinese, Sundanese, Batak
    (0x3005, 0xA4CF),  # kana, Bopomofo, Han, Yi
    (0xA980, 0xAADF),  # Javanese, Cham, more of Myanmar, Tai Viet
    (0xAC00, 0xD7FF),  # Hangul
    (0xF900, 0xFAFF),  # more of Han
    (0xFF66, 0xFFDC),  # half-width kana and Hangul
    (0x20000, 0x323AF),  # rare Han
)
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED_BLOCKS)
# Each of their letters, and each emoji or sign, becomes a word. A run of them is then searched for as a phrase.
_ALONE = re.compile(rf"[^\x00-\x7f\w\u0300-\u036f]|[{_UNSPACED}]")
# A space between two such letters becomes a word too, or a phrase would match the end of one word and the next's start.
_SPACE = re.compile(rf"(?<=[{_UNSPACED}])\s+(?=[{_UNSPACED}])")
# Thai and its neighbours write vowels and tones as marks, which SQLite would drop. The long blocks have none.
_SHORT_BLOCKS = [range(first, last + 1) for first, last in _UNSPACED_BLOCKS if last - first < 1000]
_MARKS = "".join(chr(code) for block in _SHORT_BLOCKS for code in block if unicodedata.category(chr(code))[0] == "M")
_ACCENTS = 2 if sqlite3.sqlite_version_info >= (3, 27) else 1  # 1 leaves a letter that has two as it is
TOKENIZER = f"porter unicode61 remove_diacritics {_ACCENTS} categories 'L* N* Co So' tokenchars '{_BREAK}{_MARKS}'"

_BEFORE = 50
_SNIPPET_CHARS = 160


def prepared(text: str) -> str:
    """The text as the index holds it, with each letter of an unspaced script made a word."""
    text = visible(text)
    if text.isascii():
        return text
    text = _SPACE.sub(rf"\g<0>{_BREAK}", unicodedata.normalize("NFC", text))
    return _ALONE.sub(rf"{_GAP}\g<0>{_GAP}", text)


def query(words: str) -> str:
    """The FTS5 query for what the person typed. Each word is quoted, so that nothing in it is syntax."""
    distinct = dict.fromkeys(prepared(words).replace(_BREAK, "").split())
    return " ".join('"{}"'.format(word.replace('"', '""')) for word in distinct)


def snippet(highlighted: str) -> list[str]:
    """The pieces around the rarest match. FTS5's own snippets take time by the square of a word's count."""
    line = " ".join(highlighted.replace(_GAP, "").replace(_BREAK, "").split())
    matches = list(re.finditer(f"{OPEN}[^{CLOSE}]*", line))
    counts = Counter(match[0].lower() for match in matches)
    first = min(matches, key=lambda match: (counts[match[0].lower()], -len(match[0]))).start() if matches else 0
    start = 0
    if first > _BEFORE:
        start = line.find(" ", first - _BEFORE, first) + 1 or first - _BEFORE
    opened = line.rfind(OPEN, 0, start)
    if opened > line.rfind(CLOSE, 0, start):
        start = opened
    end = max(start, first - _BEFORE) + _SNIPPET_CHARS
    space = line.rfind(" ", first, end)
    if end < len(line) and space > 0:
        end = space
    pieces = re.split(f"[{OPEN}{CLOSE}]", line[start:end])
    if start:
        pieces[0] = "…" + pieces[0]
    if len(pieces) % 2 == 0:  # it was cut inside a match
        pieces.append("")
    if end < len(line):
        pieces[-1] += "…"
    return pieces
