"""Reading `.acpmux.toml` as people save it."""

import os

import pytest

from acpmux.chats.projects import project_file
from acpmux.chats.projects.project_file import ProjectRules, ProjectSettings

CLEAN = 'setup = ["npm", "ci"]\ncheck = ["npm", "test"]\nbase = "origin/Main"\n[rules]\ndeny = ["git push *"]\n'


def read(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return project_file.parse(project_file.read(tmp_path / "file"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \n\n").rstrip(),
        CLEAN.replace("setup", "Setup").replace("rules", "RULES").replace("deny", "Deny"),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(tmp_path, text):
    expected = ProjectSettings(["npm", "ci"], ["npm", "test"], "origin/Main", ProjectRules(deny=("git push *",)))
    assert read(tmp_path, text.encode()) == expected


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b'setup = "npm ci"', "setup: write it as a list of words"),
        (b'setup = ["npm ci"]', "setup: no shell runs it. Give each word its own quotes"),
        (b'setup = ["npm", "ci", "&&", "make"]', 'setup: no shell runs it.*"sh", "-c"'),
        (b'[rules]\ndeny = ["secrets/**"]', "rules.deny: .*write 'edit:secrets/"),
        (b"check = [1]", "check: write it as a list of words"),
        (b'setpu = ["a"]', "setpu is not a key. Did you mean setup?"),
        (b'allow = ["a"]', r"allow is not a key. Put it under \[rules\]"),
        (b'[rules]\nbase = "a"', "rules.base is not a key. Move it above"),
        (b'[rules]\ndeny = "rm *"', "rules.deny: write it as a list of patterns"),
        (b'[rules]\nask = ["edti:x"]', "rules.ask: .*edti:x"),
        (b'base = "--force"', "base: write the name of a branch"),
        (b'base = "a"\nBASE = "b"', "BASE is given twice"),
        ("\nbase = “a”".encode(), "line 2, column 8.*LEFT DOUBLE QUOTATION MARK"),
        (b'\n\nsetup = ["a"\n', "end of line 3"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        pytest.param(b"#" * 70_000, "larger than 64 KiB", id="huge"),
    ],
)
def test_a_wrong_file_names_the_key_or_the_line(tmp_path, data, said):
    with pytest.raises(ValueError, match=said):
        read(tmp_path, data)


def test_a_pipe_in_the_files_place_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "file")
    with pytest.raises(ValueError, match="not a regular file"):
        project_file.read(tmp_path / "file")
