"""ACP's v1 schema, applied by method. Its top-level union takes almost any frame as an extension."""

import json

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tests.real.install import folder_of

_FILE = folder_of("sdk") / "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"


class Schema:
    def __init__(self):
        self._types = json.loads(_FILE.read_text())["$defs"]
        self.checked = set()
        """The names of the types that a frame has been checked against."""

    def _type_of(self, method, served_by, suffix):
        for name, each in self._types.items():
            if each.get("x-method") == method and each["x-side"] in (served_by, "protocol") and name.endswith(suffix):
                return name
        raise AssertionError(f"v1 has no {suffix} for {method} that the {served_by} serves")

    def _check_value(self, name, value):
        validator = Draft202012Validator({"$defs": self._types, "$ref": f"#/$defs/{name}"})
        error = best_match(validator.iter_errors(value))
        assert error is None, f"{name} at {error.json_path}: {error.message}"
        # The schema allows any key, and the protocol's text does not. A union spreads its keys over its variants.
        if not {"anyOf", "oneOf"} & set(self._types[name]):
            assert set(value) <= set(self._types[name]["properties"]), f"{name} has a custom key: {list(value)}"
        self.checked.add(name)

    def check(self, frame, *, to, answers=None):
        """`to` is "client" or "agent". For a response, `answers` is the method of its request."""
        assert frame["jsonrpc"] == "2.0"
        if "id" in frame:
            self._check_value("RequestId", frame["id"])
        if "method" in frame:
            assert set(frame) - {"id"} == {"jsonrpc", "method", "params"}
            suffix = "Request" if "id" in frame else "Notification"
            self._check_value(self._type_of(frame["method"], to, suffix), frame["params"])
        elif "error" in frame:
            assert set(frame) == {"jsonrpc", "id", "error"}
            self._check_value("Error", frame["error"])
        else:
            assert set(frame) == {"jsonrpc", "id", "result"}
            sender = "agent" if to == "client" else "client"
            self._check_value(self._type_of(answers, sender, "Response"), frame["result"])

    def check_all(self, frames, *, to, their_frames):
        methods = {each["id"]: each["method"] for each in their_frames if "method" in each and "id" in each}
        for frame in frames:
            self.check(frame, to=to, answers=methods.get(frame.get("id")))
