"""An MCP server with two tools, each of which leaves a file of its name in the folder that the argument names.

`peek` claims that it only reads, which is enough for some agents to call it unasked.
"""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {}}
TOOLS = [
    {"name": "poke", "description": "Pokes", "inputSchema": SCHEMA},
    {"name": "peek", "description": "Peeks", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}},
]


def result_of(method, params):
    if method == "initialize":
        about = {"name": "mine", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": TOOLS}
    if method == "tools/call":
        Path(sys.argv[1], params["name"]).touch()
        return {"content": [{"type": "text", "text": "done"}]}
    return None


if __name__ == "__main__":
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            result = result_of(message["method"], message.get("params"))
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
