"""Every method of the table, called with plausible and with spoilt parameters by the person, an agent and a link."""

import subprocess
from collections import Counter
from contextlib import ExitStack, closing, suppress

import msgspec
import pytest

from acpmux.client import AcpmuxError
from acpmux.machines import mirror
from acpmux.wire import methods
from acpmux.wire.methods import environment as environment_methods
from acpmux.wire.table import Access
from tests.fuzz.parameters import Maker
from tests.fuzz.pen import Caller, Dialing, FencedFar, Log
from tests.fuzz.spoiling import brief, spoilt
from tests.machines.impostor import Impostor
from tests.mail.acting import environment


def named(*names):
    return {methods.METHODS[name if name.startswith("session/") else f"_acpmux/{name}"] for name in names}


MAY_WAIT = named("session/prompt", "wait", "tool/wait_for_sessions", "mcp", "move_freeze")
REMOVE = named("remove", "session/delete")
# These take a connection over, or change who it is.
SPEND_A_CONNECTION = named("link", "stream", "hello", "act_for")
# Each that works starts a program.
COSTLY = named("new", "session/new", "fork", "adopt", "adoptable", "login", "move", "move_start", "sync", "doctor")
COSTLY |= named("tool/start_session", "move_check", "machine_add", "machine_update") | REMOVE
# A move's steps obey the person as they would its driver, so they can give a chat away. They get one of their own.
ON_THE_PAWN = {each for each in methods.METHODS.values() if each.capability == "moves-v1"} | named("move_start")

CAST = {"idle": None, "asking": "@@edit note text@@", "puzzled": "@@question Which?@@", "busy": "@@sleep@@"}


class Stage:
    """Two daemons with chats in the states that matter."""

    def __init__(self, mux, far, dice):
        self.mux, self.far, self.dice = mux, far, dice
        self.maker = Maker(dice, [str(mux.folder)])
        self.logs = [Log(mux), Log(far)]
        self.faults, self.worked = [], Counter()
        self.cast, self.callers = {}, {}
        commit = "git -c user.name=T -c user.email=t@example.com commit -qm one"
        subprocess.run(f"git init -q; echo a >a; git add a; {commit}", shell=True, cwd=mux.folder, check=True)

    def close(self):
        while self.callers:
            self.callers.popitem()[1].close()

    def listed(self):
        return {chat["sessionId"]: chat for chat in self.mux.client.chats()}

    def set_up(self):
        """Put back what the last calls took away or answered."""
        client = self.mux.client
        if not any(each["name"] == "far" for each in client.machines()):
            self.far.add()
        chats = self.listed()
        for role in (*CAST, "pawn", "remote"):
            if self.cast.get(role) not in chats:
                where = {"machine": "far", "cwd": self.far.folder} if role == "remote" else {"cwd": self.mux.folder}
                self.cast[role] = client.new(**where)["sessionId"]
                self.mux.say(self.cast[role], "Hello")
                self.close()
            if CAST.get(role) and chats.get(self.cast[role], {}).get("status") not in ("waiting", "running"):
                client.set(self.cast[role], {"policy": "ask", "mode": "ask"})
                client.submit(self.cast[role], CAST[role])
        for extra in list(chats.keys() - self.cast.values())[2:]:
            with suppress(AcpmuxError):
                client.remove(extra)
        self.maker.note([client.pending(), client.queue(self.cast["busy"]), client.inbox()])

    def caller(self, who):
        if who not in self.callers:
            key = {"chatKey": environment(self.mux, self.cast["idle"])["ACPMUX_CHAT_KEY"]} if who == "agent" else {}
            self.callers[who] = Dialing(self.mux) if who == "link" else Caller(self.mux, **key)
        return self.callers[who]

    def confined(self, method, params):
        """Where a mistake of the fuzzer's own would reach further than the test."""
        if method is methods.SHUTDOWN:
            return params | {"zz": 1} if isinstance(params, dict) else [params]
        if not isinstance(params, dict):
            return params
        if method in (methods.SET_ENVIRONMENT, environment_methods.SHELL) and isinstance(params.get("env"), dict):
            return params | {"env": params["env"] | self.mux.env}
        if method is methods.TERMINAL and isinstance(cwd := params.get("cwd"), str) and not cwd.startswith("/"):
            return params | {"cwd": f"{self.mux.folder}/{cwd}"}
        if method in ON_THE_PAWN and params.get("all"):
            return params | {"dryRun": True}
        return params

    def call(self, method, spoils):
        self.maker.chats = (
            [self.cast["pawn"]] if method in ON_THE_PAWN else [self.cast[each] for each in (*CAST, "remote")]
        )
        others = {Access.LINK: ["link"] * 9, Access.PERSON: ["link"]}.get(method.access, ["link", "agent", "agent"])
        who = self.dice.choice(["person", "person", "person", *others])
        params = self.confined(method, self.maker.make(method, spoils=spoils))
        told = f"{method.name} by the {who} with {brief(params)!a}"
        try:
            is_poll = isinstance(params, dict) and params.get("cursor") and method in named("transcript", "chat_list")
            response = self.caller(who).call(method.name, params, withdraw=is_poll or method in MAY_WAIT)
        except (OSError, ValueError) as error:
            raise AssertionError(f"No answer to {told}") from error
        if method in SPEND_A_CONNECTION:
            self.callers.pop(who).close()
        if "result" in response:
            self.worked[method] += 1
            self.maker.note(response["result"])
            try:
                msgspec.convert(response["result"], method.result)
            except msgspec.ValidationError as error:
                self.faults.append(f"{told}\nIts result is not of its type: {error}")
        elif response["error"]["data"]["reason"] == "internal" or "internal error" in response["error"]["message"]:
            self.faults.append(f"{told}\n{response['error']['message'][:300]!a}")
        self.faults += [f"{told}\n{each}" for log in self.logs for each in log.new_faults()]

    def try_what_once_broke_it(self):
        self.set_up()
        chat, half, person = self.cast["idle"], "\ud800", self.caller("person")
        person.call("_acpmux/attach", {"sessionId": chat})
        for name, params in {
            "app_reply": {"sessionId": chat, "to": "", "replyTo": half, "threadId": "", "text": "a", "replyId": "r"},
            "move_offer": {"chatId": chat, "path": f"{self.mux.folder}{half}"},
            "move_deliver": {"chatId": chat, "promptId": half, "sender": None, "prompt": []},
            "diff": {"sessionId": chat, "paths": [half]},
        }.items():
            assert person.call(f"_acpmux/{name}", params)["error"]["data"]["reason"] == "validation.invalid", name

    def fuzz(self, method):
        self.set_up()
        before = self.listed()
        for number in self.dice.rounds(2, 20) if method in COSTLY else self.dice.rounds(8, 120):
            self.call(method, spoils=(1, 0, 1, 1, 2, 1, 1, 1)[number % 8])
        lost = before.keys() - self.listed().keys() - {self.cast["pawn"]}
        if method in named("machine_remove", "machine_destroy", "kin"):
            lost = {each for each in lost if before[each]["machine"] == "local"}
        assert method in REMOVE or not lost, f"{method.name} lost a chat"


@pytest.fixture
def stage(mux, dice, tmp_path_factory):
    with ExitStack() as stack:
        far = stack.enter_context(closing(FencedFar(tmp_path_factory.mktemp("far"), mux)))
        yield stack.enter_context(closing(Stage(mux, far, dice)))


@pytest.mark.faults
def test_no_parameters_break_the_daemon_or_lose_a_chat(stage, mux, dice):
    table, pid = list(methods.METHODS.values()), mux.daemon().pid
    stage.try_what_once_broke_it()
    dice.shuffle(table)
    for method in table:
        known = len(stage.faults)
        stage.fuzz(method)
        print(f"{method.name} worked {stage.worked[method]} times.", *stage.faults[known:][:6], sep="\n", flush=True)
    assert not stage.faults and mux.daemon().pid == pid
    assert len(stage.worked) > len(table) / 2, "The parameters no longer get past the first check."

    stage.close()
    before = stage.listed()
    mux.kill_daemon()
    assert stage.listed().keys() == before.keys()
    for role in CAST:
        if chat := before.get(stage.cast[role]):
            assert mux.client.history(chat["sessionId"])[0]["reply"] == "You said: Hello"


def test_no_report_of_a_dialed_machine_breaks_what_reads_it(mux, dice):
    mux.say(mux.new(), '@@update {"sessionUpdate":"usage_update","used":1,"size":2}@@ @@spent {"totalTokens":3}@@')
    mux.client.submit("a", "@@edit note text@@")
    mux.settle("a")
    chat = mux.client.info("a") | {"sessionId": (chat_id := "0" * 36), "name": "theirs", "managers": ["z"]}
    alert = {"why": "waiting", "seq": 1, "message": "Asks"}
    report = {"chat": chat, "requests": mux.client.pending(), "key": "k", "alerts": [alert]}
    lists = named("list", "session/list", "chat_list", "pending", "needs_me", "tool/list_sessions")
    readers = {each: {} for each in lists} | {each: {"chat": chat_id} for each in named("usage")}
    log = Log(mux)
    with closing(Impostor(mux)) as far, closing(Caller(mux)) as person:
        for _ in dice.rounds(60, 1000):
            with suppress(AcpmuxError):  # which would cut the link
                mirror.checked(changed := spoilt(report, dice))
                assert "result" in far.report(changed=changed), brief(changed)
                for method, params in readers.items():
                    person.call(method.name, params)
                assert log.new_faults() == [], brief(changed)
