"""Running commands in a chat, and making the repositories that the sandbox's tests need."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

_TRY = """
import json, os, socket, sys
def write(path): open(path, "a").close()
def read(path): assert open(path, "rb").read(1)
def connect(path): socket.socket(socket.AF_UNIX).connect(path.replace("@", "\\0"))
def rename(path): os.rename(path, path + "~"); os.rename(path + "~", path)
def access(path): assert os.access(path, os.W_OK)
def signal(pid): os.kill(int(pid), 0)
def works(verb, _, what):
    try: return not globals()[verb](what)
    except Exception: return False
print(json.dumps([each for each in sys.argv[1:] if works(*each.partition(" "))]))
"""


def run(mux, chat, command):
    return mux.say(chat, f"@@run {command}@@")


def possible(mux, chat, attempts):
    return json.loads(run(mux, chat, shlex.join([sys.executable, "-S", "-c", _TRY, *attempts])))


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def put(file, text="secret"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def make_repository(mux, folder):
    put(Path(mux.env["HOME"], ".gitconfig"), "[user]\nname = Tester\nemail = tester@example.org\n")
    put(folder / "sub/file")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(folder, *arguments)
    return folder


def notes(mux, chat="a"):
    return [event["data"]["message"] for event in mux.events(chat, "note")]
