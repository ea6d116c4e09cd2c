"""An agent that serves HTTP on loopback does not serve other accounts, or other chats in a sandbox."""

import base64
from contextlib import closing
from http.client import HTTPConnection

import psutil

from tests.real.real_agent import only, thorough


def status_of_sessions(agent, password):
    """The status with which the one port of this test's own agent answers a request for its sessions."""
    top = psutil.Process(agent.command("info")["agentPid"])
    connections = [found for process in (top, *top.children(recursive=True)) for found in process.net_connections()]
    [port] = {connection.laddr.port for connection in connections if connection.status == psutil.CONN_LISTEN}
    headers = {"Authorization": "Basic " + base64.b64encode(f"opencode:{password}".encode()).decode()}
    with closing(HTTPConnection("127.0.0.1", port)) as server:
        server.request("GET", "/api/session", headers=headers if password else {})
        return server.getresponse().status


@only(*thorough("opencode", "opencode2"))
def test_opencodes_server_wants_a_password_that_no_other_chat_has(agent):
    agent.start()
    assert agent.say("@@say one@@") == "mock says ONE"
    assert status_of_sessions(agent, None) == 401
    agent.command("env", env={"OPENCODE_SERVER_PASSWORD": "of-the-shell"})
    assert agent.say("@@say two@@") == "mock says TWO"
    assert status_of_sessions(agent, "of-the-shell") == 401
