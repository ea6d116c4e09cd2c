"""The standard ACP methods, and the basic ones for chats, machines and terminals.

Their types are in `wire/acp.py`, `wire/params.py` and `wire/results.py`, since other topics build on them.
"""

from typing import TypeVar, Unpack

import msgspec

from acpmux.wire import acp, params, results
from acpmux.wire.framing import Json
from acpmux.wire.table import Access, Capability, Columns, Method, Remote, Repeat, Route, StartupWait, Stream, add

P = TypeVar("P", bound=msgspec.Struct)


def _standard(name: str, takes: type[P], access: Access, summary: str, **columns: Unpack[Columns]) -> Method[P, Json]:
    return add(name, takes, Json, access, summary, "acp-v1", **columns)


ANYONE, FAMILY, DESCENDANTS, PERSON, LINKED = Access

INITIALIZE = _standard(
    "initialize", acp.Initialize, ANYONE, "Begin a connection as an ACP client.", scoped=True, greeting=True
)
SESSION_NEW = _standard("session/new", acp.NewSession, ANYONE, "Start a chat with the default agent, and follow it.")
SESSION_LOAD = _standard("session/load", acp.LoadSession, FAMILY, "Replay a chat's history, and follow it.")
SESSION_RESUME = _standard("session/resume", acp.ResumeSession, FAMILY, "Follow a chat, with no replay.")
SESSION_LIST = _standard("session/list", acp.ListSessions, ANYONE, "List chats, newest first, in pages.")
SESSION_DELETE = _standard(
    "session/delete",
    acp.OnSession,
    PERSON,
    "Remove a chat. An unknown one is no error.",
    route=Route.CHAT_IF_KNOWN,
    remote=Remote.REMOVE_EVERYWHERE,
)
SESSION_PROMPT = _standard(
    "session/prompt", acp.Prompt, DESCENDANTS, "Queue a prompt, and answer when its turn ends.", stream=Stream.TURN
)
SESSION_CANCEL = _standard(
    "session/cancel",
    acp.OnSession,
    FAMILY,
    "Cancel this connection's prompts, or the turn.",
    remote=Remote.FORWARD_OR_KEEP,
)
SET_MODE = _standard("session/set_mode", acp.SetMode, PERSON, "Set the agent's mode.")
SET_CONFIG_OPTION = _standard("session/set_config_option", acp.SetConfigOption, PERSON, "Set an option or the policy.")

_chats = Capability("chats-v1").add
HELLO = _chats(
    "hello",
    params.Hello,
    results.Daemon,
    ANYONE,
    "Begin a connection, and describe the daemon.",
    greeting=True,
    repeat=Repeat.SAFE,
)
NEW = _chats(
    "new",
    params.New,
    results.ChatDetail,
    ANYONE,
    "Start a chat. An agent's chat becomes its child.",
    repeat=Repeat.WITH_KEY,
    needs_shell=True,
)
LIST = _chats("list", params.List, results.Chats, ANYONE, "List chats, oldest first.", repeat=Repeat.SAFE)
INFO = _chats(
    "info",
    params.OnChat,
    results.ChatDetail,
    FAMILY,
    "Describe a chat.",
    scoped=True,
    dialed=True,
    repeat=Repeat.SAFE,
    remote=Remote.FORWARD_OR_MIRROR,
    startup_wait=StartupWait.UNKNOWN_CHAT | StartupWait.REMOTE_CHAT,
)
SEND = _chats(
    "send",
    params.Send,
    results.Accepted,
    ANYONE,
    "Queue a prompt, once for each id. An agent's is mail.",
    scoped=True,
    repeat=Repeat.WITH_PROMPT_ID,
    route=Route.CHAT_UNLESS_MAIL,
)
ATTACH = _chats(
    "attach",
    params.Attach,
    results.Attached,
    FAMILY,
    "Stream a chat's log as `_acpmux/events`.",
    scoped=True,
    dialed=True,
    repeat=Repeat.SAFE,
    stream=Stream.STARTS_EVENTS,
)
DETACH = _chats(
    "detach",
    params.OnChat,
    results.Empty,
    FAMILY,
    "End the stream that `attach` began.",
    scoped=True,
    dialed=True,
    remote=Remote.FORWARD_OR_KEEP,
    stream=Stream.ENDS_EVENTS,
)
HISTORY = _chats(
    "history",
    params.ReadHistory,
    results.History,
    FAMILY,
    "Read the latest turns, oldest first.",
    scoped=True,
    dialed=True,
    repeat=Repeat.SAFE,
)
WAIT = _chats(
    "wait",
    params.Wait,
    results.Waited,
    FAMILY,
    "Wait until all are done, or one needs the person.",
    dialed=True,
    repeat=Repeat.SAFE,
    startup_wait=StartupWait.UNLESS_ALL_LOCAL,
)
PENDING = _chats(
    "pending",
    params.Pending,
    results.Requests,
    FAMILY,
    "List open permission requests and questions.",
    dialed=True,
    repeat=Repeat.SAFE,
    startup_wait=StartupWait.UNKNOWN_CHAT | StartupWait.NO_CHAT,
)
ALLOW = _chats(
    "allow",
    params.Allow,
    results.Decision,
    PERSON,
    "Allow a permission request.",
    scoped=True,
    route=Route.CHAT_UNLESS_RULE,
)
DENY = _chats(
    "deny", params.Deny, results.Decision, PERSON, "Deny a permission request, or decline a question.", scoped=True
)
ANSWER = _chats("answer", params.Answer, results.Decision, PERSON, "Answer a question.", scoped=True)
CANCEL = _chats(
    "cancel", params.OnChat, results.Chat, FAMILY, "Cancel the running turn, and answer when it has ended.", scoped=True
)
RESUME = _chats("resume", params.OnChat, results.Chat, PERSON, "Go on with a paused queue, and release held mail.")
QUEUE = _chats(
    "queue",
    params.OnChat,
    results.Queue,
    FAMILY,
    "List the prompts that wait.",
    scoped=True,
    dialed=True,
    repeat=Repeat.SAFE,
)
QUEUE_REMOVE = _chats("queue_remove", params.OnPrompt, results.Queue, PERSON, "Remove a waiting prompt.", scoped=True)
QUEUE_MOVE = _chats(
    "queue_move",
    params.Reorder,
    results.Queue,
    PERSON,
    "Move a waiting prompt. The first place is 1.",
    scoped=True,
    repeat=Repeat.SAFE,
)
SET_DRAFT = _chats(
    "set_draft", params.SetDraft, results.Draft, PERSON, "Replace the shared draft.", scoped=True, repeat=Repeat.SAFE
)
STOP = _chats(
    "stop",
    params.OnChat,
    results.Chat,
    FAMILY,
    "End the agent's processes. The chat and its queue stay.",
    dialed=True,
    repeat=Repeat.SAFE,
)
REMOVE = _chats(
    "remove",
    params.OnChat,
    results.Removed,
    PERSON,
    "Delete a chat on every machine. Its children stay.",
    remote=Remote.REMOVE_EVERYWHERE,
)
RENAME = _chats("rename", params.Rename, results.Chat, FAMILY, "Rename a chat.")
SET = _chats(
    "set",
    params.Set,
    results.ChatDetail,
    FAMILY,
    "Change settings. An agent may only narrow the policy.",
    repeat=Repeat.SAFE,
)
TAG = _chats("tag", params.Tag, results.Chat, FAMILY, "Add and remove tags.", repeat=Repeat.SAFE)
AGENTS = _chats(
    "agents",
    params.OnMachine,
    results.Agents,
    ANYONE,
    "List agents, and say which are ready.",
    repeat=Repeat.SAFE,
    needs_shell=True,
)
LOGIN = _chats(
    "login", params.LogIn, results.Login, PERSON, "Log an agent in, or give the command that does.", needs_shell=True
)
SCHEMA = _chats("schema", params.Params, Json, ANYONE, "Describe this table as JSON Schema.", repeat=Repeat.SAFE)
SHUTDOWN = _chats("shutdown", params.Shutdown, results.Empty, PERSON, "End the daemon, and by default its agents.")

_service = Capability("service-v1").for_person
ENVIRONMENT = _service("environment", params.Params, results.Environment, "Read the environment, for the next daemon.")
SET_ENVIRONMENT = _service(
    "set_environment", params.SetEnvironment, results.Empty, "Replace the environment, for later agents."
)

_MACHINES = Capability("machines-v1")
_machines = _MACHINES.for_person
MACHINES = _machines(
    "machines", params.Params, results.Machines, "List the machines that this one dials.", repeat=Repeat.SAFE
)
MACHINE_ADD = _machines("machine_add", params.AddMachine, results.Added, "Add a machine, and say what it lacks.")
MACHINE_UPDATE = _machines("machine_update", params.Named, results.Machine, "Put this build on a machine. Turns go on.")
MACHINE_CREATE = _machines("machine_create", params.CreateMachine, results.Added, "Have a provider make a machine.")
MACHINE_REMOVE = _machines("machine_remove", params.RemoveMachine, results.Empty, "Forget a machine.")
MACHINE_DESTROY = _machines(
    "machine_destroy", params.RemoveMachine, results.Empty, "Have a machine's provider delete it."
)
MACHINE_DAEMON = _machines("machine_daemon", params.MachineDaemon, Json, "Run `acpmux daemon ACTION` there.")
SURVEY = _machines("survey", params.Params, results.Survey, "Say what this machine lacks.")
OWNERSHIP = _machines("ownership", params.Params, results.Ownership, "Say whose machine this is.")
HOLDINGS = _machines("holdings", params.ReadHoldings, results.Holdings, "List chats and work that exist only here.")
LINK = _machines(
    "link",
    params.OpenLink,
    results.Linked,
    "Turn this connection into a link, which carries lanes.",
    no_browser="A browser cannot be a link.",
)
ACT_FOR = _MACHINES.add("act_for", params.ActFor, results.Empty, LINKED, "Name the caller of a lane's later calls.")
REPORT = _MACHINES.add(
    "report", params.Report, results.Empty, LINKED, "Report a chat to the machine that dialed.", dialed_only=True
)

_terminals = Capability("terminals-v1").for_person
TERMINAL = _terminals(
    "terminal", params.Terminal, results.Exited, "Run a shell or a command until it exits.", stream=Stream.TERMINAL
)
TERMINAL_INPUT = _terminals(
    "terminal_input", params.TerminalInput, results.Empty, "Type to this connection's terminal, or resize it."
)
