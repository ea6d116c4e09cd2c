"""What holds of the web app without its being built. tests/web has the rest."""

import shutil
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

import acpmux
from acpmux.client import AcpmuxError
from acpmux.daemon.web import sign_ins
from acpmux.daemon.web.address import ListenAddress
from acpmux.store.config import WebConfig
from acpmux.store.database import Database


def test_an_agent_makes_no_sign_in_and_until_one_is_made_there_is_no_port(mux):
    mux.new()
    for words in ("web", "web --chat a", "web ls", "web revoke all"):
        assert '"reason":"caller.refused"' in mux.say("a", f"@@run acpmux --json {words}@@")
    assert mux.run("web", "ls").stdout == "No browser is signed in.\n"
    assert mux.daemon().net_connections("inet") == []
    for words in (["revoke"], ["ls", "x"], ["ls", "--chat", "a"]):
        mux.error("web", *words, code=2)
    mux.error("web", "--chat", "nobody", code=4)


def test_a_daemon_with_no_sign_in_does_not_import_the_web_server(mux):
    mux.run("ls", env={"PYTHONPROFILEIMPORTTIME": "1"})  # the daemon that this starts lists its imports in its log
    mux.run("web", "ls")
    imports = Path(mux.paths.log).read_text()
    assert "acpmux.daemon.web.site" in imports and "aiohttp" not in imports


def test_an_install_without_the_app_says_what_it_needs(mux):
    leave_out = shutil.ignore_patterns("app")
    shutil.copytree(Path(acpmux.__file__).parent, mux.root / "install/acpmux", ignore=leave_out)
    error = mux.error("web", env={"PYTHONPATH": str(mux.root / "install")})
    assert error["reason"] == "web.not_built" and "npm" in error["message"]


def test_a_link_expires_and_a_browsers_new_sign_in_replaces_its_old_one(tmp_path):
    with closing(Database(str(tmp_path / "store.db"))) as db:
        store = sign_ins.SignIns(db)
        secret, link = store.make_link(None)
        with mock.patch("time.time", return_value=link.expires_at):
            assert not store.any() and store.redeem(secret, "", None) is None
        first, old = store.redeem(secret, "", None)
        second, new = store.redeem(store.make_link("chat")[0], "", first)
        assert (store.find(old), store.find(new), store.all()) == (None, second, [second])


@pytest.mark.parametrize(
    "url",
    ["box.example", "ftp://box.example", "https://box.example/app", "https://a:b", "https://me@box", "http://a b"],
)
def test_a_public_url_that_is_no_origin_is_refused_with_an_example(url):
    with pytest.raises(AcpmuxError, match=r"web.public_url is a scheme and a host.*such as"):
        ListenAddress.of(WebConfig(public_url=url))


@pytest.mark.parametrize(
    ("config", "local", "host"),
    [
        (WebConfig(), "http://127.0.0.1:7", "LOCALHOST:8"),
        (WebConfig("::1"), "http://[::1]:7", "[::1]:7"),
        (WebConfig("192.0.2.1"), "http://192.0.2.1:7", "192.0.2.1:7"),
        (
            WebConfig("0.0.0.0", public_url=" http://Bücher.example:7/ "),
            "http://127.0.0.1:7",
            "xn--bcher-kva.example:7",
        ),
    ],
)
def test_only_the_configured_names_are_served(config, local, host):
    address = ListenAddress.of(config)
    assert address.local_url(7) == local
    assert address.allows_host(host) and address.allows_origin(f"http://{host.lower()}", host)
    assert not any(map(address.allows_host, ("", "other.example:7", "localhost.other.example", "0.0.0.0:7")))


def test_listening_everywhere_needs_a_public_url():
    with pytest.raises(AcpmuxError, match=r"set web.public_url"):
        ListenAddress.of(WebConfig("0.0.0.0"))
