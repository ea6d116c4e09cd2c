"""The start of the receiving side: decides where an arriving folder lands, and hands over to a `Receiver`."""

from __future__ import annotations

import itertools
import os

from acpmux.folders import grants, own_copy, places, renames
from acpmux.folders.failures import printable, refused
from acpmux.folders.ledger import folder_for
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol import messages, vetting
from acpmux.folders.sync.protocol.worker_stream import VERSION, WorkerStream
from acpmux.folders.sync.receiver import Receiver
from acpmux.folders.sync.worktree_landing import WorktreeLanding
from acpmux.folders.worker.job import Receive, Received
from acpmux.wire.errors import invalid


def receive(job: Receive, stream: WorkerStream) -> Received:
    """Do a Receive job."""
    if (job.into or job.worktree) and not job.own_person:
        raise refused("Only this machine's person may choose where a folder lands")
    progress.begin("waiting for the other side")
    folder_id, name = vetting.hello(stream.receive_hello(messages.SenderHello))
    if job.folder_id not in (None, folder_id):
        raise refused("The other side sent another folder than the one that was asked for", name)
    if job.chat_folders is not None and not job.into:
        return _receive_for_chat(job, stream, folder_id, name, job.chat_folders)
    root = _chosen_place(job.into) if job.into else _usual_place(job, folder_id, name)
    if _is_blocked(root):
        raise refused("A link or a file is where the folder would land. Move it away", root)
    renames.follow(job.state, root)
    _say_hello(job, stream, root)
    if job.worktree:
        return WorktreeLanding(job, stream, root, job.worktree).receive()
    return Receiver(job, stream, root, folder_id, name).receive()


def _say_hello(job: Receive, stream: WorkerStream, root: str) -> None:
    is_empty = not os.path.lexists(root) and not os.path.isdir(f"{folder_for(job.state, root)}/snapshots")
    old_includes = grants.old_paths_at(job.state, root)
    stream.send(
        messages.ReceiverHello(version=VERSION, dry=job.mode == "dry", empty=is_empty, old_includes=old_includes)
    )


def _is_blocked(root: str) -> bool:
    """Whether the path leads through a link, or to something that is no folder."""
    return os.path.realpath(root) != root or (os.path.lexists(root) and not os.path.isdir(root))


def _chosen_place(into: str) -> str:
    """The real path of the place that the person named, if a folder may land there."""
    places.check_absolute(into)
    root = os.path.realpath(os.path.normpath(into))
    places.refuse_too_wide(root)
    if ".git" in root.split("/"):
        raise invalid(printable(f"A folder cannot land inside .git. Choose another place: {root}"))
    return root


def _usual_place(job: Receive, folder_id: str, name: str) -> str:
    """The folder's copy on this machine, or else where a copy once was, or else a new place under ~/work."""
    known = places.known_paths(job.state, folder_id) if job.own_person else places.copies(job.state, name, folder_id)
    if not known:
        return places.landing(name, folder_id)
    return next(filter(os.path.isdir, known), known[0])


def _receive_for_chat(
    job: Receive, stream: WorkerStream, folder_id: str, name: str, chat_folders: list[str]
) -> Received:
    """Land in the first copy that suits an arriving chat. A place that has no copy yet always does."""
    known = places.copies(job.state, name, folder_id)
    known.sort(key=lambda root: not own_copy.is_in_use(root, chat_folders))
    others = (root for root in places.places_for_copies(name, folder_id) if root not in known)
    roots = itertools.filterfalse(_is_blocked, itertools.chain(known, others))
    root = next(roots)
    _say_hello(job, stream, root)
    offer = None
    warnings: list[str] = []
    while True:
        receiver = Receiver(job, stream, root, folder_id, name, offer)
        receiver.warnings += warnings
        try:
            return receiver.receive()
        except own_copy.Unsuitable as why:
            warnings.append(own_copy.passed_over(root, str(why)))
            offer = receiver.offer
            root = next(roots)
