"""The rows of the method table about a project's file and the set-up of a chat's folder, with their types."""

from typing import Literal

from acpmux.wire.params import Params

TrustState = Literal["trusted", "untrusted", "changed", "missing"]
"""`changed` is a file that is not trusted, in a project that has another content trusted."""


class TrustedFile(Params):
    """One trusted content of a project's file."""

    project: str
    """The project's root folder."""
    path: str
    """Where the person was shown it. A worktree may have another content than its main checkout."""
    text: str
