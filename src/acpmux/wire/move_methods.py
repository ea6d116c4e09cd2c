"""The rows of the method table that move chats and sync folders. The steps pass between daemons."""

from acpmux.wire import move_params as params
from acpmux.wire import move_results as results
from acpmux.wire.results import Empty
from acpmux.wire.table import Capability

SYNC_FORMAT = "sync-v3"
"""A capability with no method of its own: two daemons copy a folder only if both have it."""

_moves = Capability("moves-v1").for_person
MOVE = _moves("move", params.Move, results.Moves, "Move chats, or bring them back. A repeat joins or goes on.")
ABANDON = _moves("move_abandon", params.Abandon, results.Abandoned, "Go on here, as a new chat, after a lost move.")
SYNC = _moves("sync", params.Sync, results.Synced, "Push or pull a folder, or undo the last sync.")

STREAM = _moves("stream", params.Stream, Empty, "Turn this lane into plain bytes, for one later step.")
FOLDER_SEND = _moves("folder_send", params.SendFolder, results.SentFolder, "Step: send a folder.")
FOLDER_RECEIVE = _moves("folder_receive", params.ReceiveFolder, results.ReceivedFolder, "Step: receive one.")
FOLDER_UNDO = _moves("folder_undo", params.UndoFolder, results.UndoneFolder, "Step: take a sync back.")
OFFER = _moves("move_offer", params.Offer, results.Offered, "Step: describe a chat that is to leave.")
CHECK = _moves("move_check", params.Check, results.Checked, "Step: check that chats can come, and reserve their names.")
FREEZE = _moves("move_freeze", params.Freeze, results.Stopped, "Step: end their agents, and seal their logs.")
INTERRUPT = _moves("move_interrupt", params.OnChats, Empty, "Step: cancel the turns that a freeze waits for.")
SEND_CHATS = _moves("move_send", params.SendChats, Empty, "Step: send their logs, and once sealed, all else.")
TAKE_CHATS = _moves("move_take", params.TakeChats, results.Have, "Step: stage that.")
LOAD = _moves("move_load", params.Load, results.Loaded, "Step: have the agents load their memory.")
ADOPT = _moves("move_adopt", params.Adopt, Empty, "Step: own them. This alone decides a move.")
VERDICT = _moves("move_verdict", params.OnMove, results.Verdict, "Step: say that it adopted, or that it never will.")
THAW = _moves("move_thaw", params.OnChats, Empty, "Step: go on at the source.")
RELEASE = _moves(
    "move_release", params.Release, results.WaitingPrompts, "Step: give them up, and hand over what waited."
)
DELIVER = _moves("move_deliver", params.Waiting, Empty, "Step: queue a prompt that waited.")
DELIVERED = _moves("move_delivered", params.OnChats, Empty, "Step: forget what waited.")
