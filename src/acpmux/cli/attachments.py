"""Files as prompt content."""

from __future__ import annotations

import base64
import mimetypes
import os
from pathlib import Path

from acpmux.wire import limits
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json
from acpmux.wire.text import PICTURE_TYPES

mimetypes.add_type("image/webp", ".webp")


def block_for(name: str) -> Json:
    """A file as a block of a prompt. An image is embedded, and any other file is a link that the agent reads itself."""
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not path.is_file():
        raise invalid(f"No such file to attach: {name}")
    if (kind := mimetypes.guess_type(path.name)[0]) not in PICTURE_TYPES:
        return {"type": "resource_link", "uri": path.as_uri(), "name": path.name}
    if path.stat().st_size > limits.FRAME_BYTES * 3 // 4:
        raise AcpmuxError("limit.frame", f"Encoded, this is past the limit of {limits.FRAME_BYTES >> 20} MiB: {name}")
    return {"type": "image", "mimeType": kind, "data": base64.b64encode(path.read_bytes()).decode()}
