"""Stated limits. Input past one is refused at once, with a reason that starts with `limit.`."""

FRAME_BYTES = 64 << 20
LINK_FRAME_BYTES = 256 << 20
"""The limit on an answer from another machine, which may be a whole history or wrap a frame that is at the limit."""
JSON_DEPTH = 200
QUEUED_PROMPTS = 1000
FAMILY_DEPTH = 8
FAMILY_AGENTS = 64
MESSAGE_BYTES = 32 << 10
HELD_MESSAGES = 200
"""How many messages from one sender to one chat may be held."""
DRAFT_CHARS = 1 << 20
TAGS = 100
TAG_CHARS = 1000
