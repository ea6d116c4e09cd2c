"""Parameters for any entry of the method table: the shape from its type, and plausible values by each field's name."""

import base64
import uuid
from collections import defaultdict

from msgspec import inspect

from tests.fuzz.spoiling import spoilt

_SAID = ["Hello", "@@say a@@ @@work@@", "@@edit note text@@", "@@question Which?@@", "@@error -32603@@"]
_BLOCKS = [
    *({"type": "text", "text": each} for each in _SAID),
    {"type": "image", "mimeType": "image/png", "data": "AAAA"},
    {"type": "resource_link", "name": "note", "uri": "note:1"},
    {"type": "resource", "resource": {"uri": "note:1", "text": "words"}},
]
_SERVER = {"name": "s", "command": "true", "args": ["a"], "env": [{"name": "A", "value": "a-long-enough-value"}]}
_EXTENSIONS = [{"since": 1}, {"promptId": "p", "key": "k"}, {"hold": True}, {"rejoin": {"requests": ["1"]}}]
_TOOLS = {"wait_for_sessions": {"timeout": 0}, "inbox": {"limit": 1}, "start_session": {"folder": "zz", "name": "n"}}
_FIXED = {
    "agent": ["scripted"],
    "model": ["large"],
    "name": ["far", "one", "two", "three", "four"],
    "id": ["all"],
    "modeId": ["auto", "ask"],
    "configId": ["model", "mode", "acpmux.policy"],
    "value": ["large", "auto", "ask", True],
    "values": [{"model": "large"}, {"policy": "ask", "mode": "ask"}, {"memory": "transcript"}],
    "tags": [{}, {"k": "v"}, {"cmux.chief": "h"}, {"mux.parent": "optchat-chief:h"}, {"acpmux.agentHold": "1"}],
    "content": [{"colour": "red", "count": 2}],
    "optionId": ["o1", "o2", "o3"],
    "prompt": [[each] for each in _BLOCKS],
    "words": ["Hello", "you said"],
    "machine": ["far", "local", "local"],
    "target": ["far"],
    "command": [["true"]],
    "setupCommand": [["true"]],
    "mcpServers": [[], [_SERVER]],
    "_meta": [{"acpmux": each} for each in _EXTENSIONS],
    "clientCapabilities": [{"elicitation": {"form": {}}, "auth": {"terminal": True}, "session": {"notices": {}}}],
    "message": [
        {"method": "initialize", "params": {"protocolVersion": "2025-06-18"}},
        *({"method": "tools/call", "params": {"name": name, "arguments": each}} for name, each in _TOOLS.items()),
    ],
    "moveId": ["1" * 24, "2" * 24],
    "token": ["1" * 24, "2" * 24],
    "streamId": ["3" * 24],
    "epoch": [0],
    "offset": [0],
    "subfolder": ["sub"],
}
_CHATS = {"sessionId", "sessionIds", "session", "sessions", "chat", "chats", "to"}
_FOLDERS = {"cwd", "path", "folder", "root", "into", "additionalDirectories"}
_SEEN_AS = {"replyTo": "id", "thread": "threadId", "parent": "id", "changed": "summary"}
_NOTED = {"id", "threadId", "promptId", "requestId", "cursor", "agentSessionId"}


class Maker:
    def __init__(self, dice, folders):
        self._dice = dice
        self._folders = folders
        self._seen = defaultdict(list)
        self.chats = []
        """The ids of those that may be named."""

    def note(self, result):
        """Remember the ids in a result, for later calls."""
        if isinstance(result, dict):
            if "lastSeq" in result:
                self._seen["summary"] = [result | {"sessionId": str(uuid.UUID(int=self._dice.randrange(3)))}]
            for key in _NOTED & result.keys():
                self._seen[key] = [*self._seen[key][-5:], result[key]]
        for each in result.values() if isinstance(result, dict) else result if isinstance(result, list) else ():
            self.note(each)

    def make(self, method, *, spoils):
        """Each field is spoilt as often as any other, also one that is seldom given."""
        kind = inspect.type_info(method.params)
        params = self._value(kind, "")
        for field in self._dice.sample(kind.fields, min(spoils, len(kind.fields))):
            params.pop(name := field.encode_name, None)
            if isinstance(changed := spoilt({name: self._value(field.type, name)}, self._dice), dict):
                params |= changed
            else:
                return changed
        return params

    def _choices(self, name):
        if name in _CHATS | {"chatId", "sender", "descendants", "epochs", "since"}:
            return self.chats
        if name in _FOLDERS:
            return self._folders
        return _FIXED.get(name, []) + self._seen[_SEEN_AS.get(name, name)]

    def _value(self, kind, name):
        dice = self._dice
        if isinstance(kind, inspect.Metadata):
            return self._value(kind.type, name)
        if isinstance(kind, inspect.UnionType):
            return self._value(dice.choice([each for each in kind.types if each != inspect.NoneType()]), name)
        if fitting := [each for each in self._choices(name) if isinstance(each, _JSON.get(type(kind), ()))]:
            return dice.choice(fitting)
        match kind:
            case inspect.StructType(fields=fields):
                given = [each for each in fields if each.required or dice.chance(0.3)]
                return {each.encode_name: self._value(each.type, each.encode_name) for each in given}
            case inspect.ListType(item_type=item) | inspect.VarTupleType(item_type=item):
                return [self._value(item, name)]
            case inspect.TupleType(item_types=items):
                return [self._value(each, name) for each in items]
            case inspect.DictType(key_type=key, value_type=value):
                return {self._value(key, name): self._value(value, "")}
            case inspect.LiteralType(values=values):
                return dice.choice(values)
            case inspect.BoolType():
                return dice.chance(0.5)
            case inspect.IntType() | inspect.FloatType():
                return dice.choice([1, 2, 20])
            case inspect.BytesType():
                return base64.b64encode(b"PK").decode()
            case inspect.StrType(pattern=str(pattern)) if pattern.startswith(("^msg_", "^thr_")):
                return f"{pattern[1:5]}{dice.randrange(5):024}"
            case inspect.StrType() | inspect.AnyType():
                return f"word{dice.randrange(20)}"
        raise AssertionError(f"Teach Maker to make a {kind}, for {name}.")


_JSON = {
    inspect.StrType: str,
    inspect.IntType: int,
    inspect.BoolType: bool,
    inspect.ListType: list,
    inspect.DictType: dict,
}
