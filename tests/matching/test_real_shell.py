"""Random shell lines are judged, and then run by real shells with stand-in programs that note what ran."""

import os
import random
import re
import shutil
import subprocess

import pytest

from acpmux.chats.requests.matching.actions import Action
from acpmux.chats.requests.matching.patterns import Rule, parse_pattern
from acpmux.chats.requests.matching.verdicts import judge

LINES = int(os.environ.get("ACPMUX_LINES", "800"))
ALLOWED = [Rule("allow", parse_pattern(text)) for text in ("good *", "tool safe *", "OK=1 good *", "edit:./log")]
DENIED = [Rule("deny", parse_pattern(text)) for text in ("evil *", "tool risky *")]
STAND_IN = '#!/bin/sh\nprintf "%s\\0" "${0##*/} $1|$BAD|$PWD" >> "$RAN"\necho risky\n'

GOOD = ["good", "good a", "tool safe", "OK=1 good", "'good'", 'g"oo"d -x', "tool 'safe' b", "cd sub"]
OTHER = [
    *("evil", "e\\vil", "'ev'il a", "../bin/evil", "tool risky", 'tool ri""sky', "BAD=1 good", "BAD=1 evil", "cd out"),
    *("cd ..", "BAD=1", "export BAD=1", "env evil", "env A=1 evil", "sh -c evil", "eval evil", "command evil", "$E"),
    *("tool $(good)", "tool {risky,safe}", "tool r*", "good\\\nevil", "ev\\\nil", "exec evil", "time evil", "$'evil'"),
]
ARGUMENTS = [
    *("$(@)", '"$(@)"', "`@`", '"`@`"', "<(@)", "'$(@)'", '"\\$(@)"', "\\`@\\`", "${X:-$(@)}", '"${X:-`@`}"', "a#$(@)"),
    *("$((1+$(@)))", "# @", "\\; @", "';' @", '"a\n@"', "\\\n@", "`good \\`@\\``", "$[`@`]", "\\ #$(@)", '"\\\\$(@)"'),
    *("> log", ">> log", "> other", ">out/file", "2>&1", ">/dev/null", "&> other", ">| other", ">& other", "<> other"),
    *("> log @", "<<< $(@)", "> $(@)", "> l*", ">log>other", "{BAD}>log", "${BAD:=1}", "$'\\'' ; @ #'"),
]
JOINS = [
    *("cd sub && @ && cd .. && @", "@ && cd sub && cd .. && good", "cd gone && @ && cd .. && good"),
    *("@ - <<'E'\n@\nE", "@ - 2>&1", "@ && good - <<E | @\na\nE"),
    *("time { @; }", "time ! @", "time (@)", "time if @; then @; fi", "good <<E\n$E ${X:-$(@)}\nE", "coproc @\nwait"),
    *("@; @", "@ && @", "@ || @", "@ | @", "@ & @", "@\n@", "(@)", "{ @; }", "! @", "@ |& @", "(@) > other", "@ #\n@"),
    *("if @; then @; fi", "for BAD in 1; do @; done", "good() { evil; }; @", "[[ $(@) ]]", "case a in a) @;; esac"),
    *("good <<E\n$(@)\nE", "good <<E\n`@`\nE", "good <<'E'\n$(@)\nE\n@", "good <<E | @\na\nE", "good <<E\n E\n@\nE"),
    *("good <<'E' && @\nE\n@\nE", "good \"$(good <<'E'\n@\nE\n)\"", "good <<-E\n\tE\n@\nE", "good <<E $(@)\nE"),
]
TRICKY = ["good <<E | good \\ #$(evil)\na\nE", "env }A=1 evil", "tool <<E risky\nE", "time { evil; }", "good;#\nevil"]
"""These lines are always tried, since chance seldom makes them."""
NOISE = [*"\\'\"`$#;&|<>(){}!\n\t\r *=", "\\\n", "\\ ", "\u00a0", "$(", " evil "]


def random_line(rng, depth=0):
    roll = rng.random()
    if depth > 2 or roll < 0.3:
        return rng.choice(GOOD if rng.random() < 0.75 else OTHER)
    shape = rng.choice(JOINS) if roll < 0.6 else f"{rng.choice(GOOD)} {rng.choice(ARGUMENTS)}"
    first, *rest = shape.split("@")
    return first + "".join(random_line(rng, depth + 1) + piece for piece in rest)


def lines(seed):
    """Half of the lines get stray characters, which is where a parser and a shell part ways."""
    rng = random.Random(seed)
    made = set(TRICKY)
    for _ in range(LINES):
        line = random_line(rng)
        for _ in range(rng.choice([0, 0, 1, 2])):
            place = rng.randint(0, len(line))
            line = line[:place] + rng.choice(NOISE) + line[place:]
        made.add(line)
    # A stray character must not make a path that leads out of the test's own folder.
    return sorted(line for line in made if "/" not in re.sub(r">/dev/null(\s|$)|>out/file|\.\./bin/evil", "", line))


class Playground:
    """A project with a link that leads out of it, and a PATH that has only the stand-ins, `env` and `sh`."""

    def __init__(self, top, shell):
        self.shell = shutil.which(shell) or pytest.skip(f"{shell} is not installed.")
        self.top = top.resolve()
        self.project = self.top / "project"
        for folder in ("bin", "outside", "project/sub"):
            (self.top / folder).mkdir(parents=True)
        (self.project / "out").symlink_to("../outside")
        (self.project / "risky").touch()
        for name in ("good", "tool", "evil"):
            (self.top / "bin" / name).write_text(STAND_IN)
            (self.top / "bin" / name).chmod(0o755)
        for name in ("env", "sh"):
            (self.top / "bin" / name).symlink_to(shutil.which(name))
        self.files = self.listing()

    def listing(self):
        return {os.path.join(folder, name) for folder, _, names in os.walk(self.top) for name in names}

    def allows(self, line, rules, policy):
        return judge(rules, Action("command", command=line), policy, [str(self.project)]).effect == "allow"

    def run(self, line):
        """Returns each stand-in that ran, as its words, BAD and its folder, and the files that were made."""
        ran = self.top / "ran"
        ran.touch()
        env = {"PATH": f"{self.top}/bin", "RAN": str(ran), "E": "evil", "HOME": str(self.top / "outside")}
        # Reading the pipes to their end also waits for what the line left in the background.
        subprocess.run([self.shell, "-c", line], cwd=self.project, env=env, input=b"", capture_output=True, timeout=60)
        notes = [note.rsplit("|", 2) for note in ran.read_text(errors="replace").split("\0")[:-1]]
        ran.unlink()
        made = self.listing() - self.files
        for file in made:
            os.unlink(file)
        return notes, made


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_an_allowed_line_runs_and_writes_only_what_a_rule_names(tmp_path, shell):
    ground = Playground(tmp_path, shell)
    allowed = [line for line in lines(shell) if ground.allows(line, ALLOWED, "ask")]
    wrong = []
    seen = set()
    for line in allowed:
        notes, made = ground.run(line)
        seen |= {words for words, _, _ in notes} | made
        is_named = all(words.startswith("good ") or words == "tool safe" for words, _, _ in notes)
        is_plain = all(not bad and folder.startswith(str(ground.project)) for _, bad, folder in notes)
        if not is_named or not is_plain or made - {str(ground.project / "log")}:
            wrong.append(line)
    assert not wrong, "\n".join(map(repr, wrong))
    assert len(allowed) > LINES / 20 and {"good a", "tool safe", str(ground.project / "log")} <= seen


def test_under_approve_all_no_line_slips_past_a_deny_rule(tmp_path):
    ground = Playground(tmp_path, "bash")
    allowed = [line for line in lines("deny") if ground.allows(line, DENIED, "approve-all")]
    wrong = []
    for line in allowed:
        notes, _ = ground.run(line)
        if any(words.startswith("evil ") or words == "tool risky" for words, _, _ in notes):
            wrong.append(line)
    assert not wrong, "\n".join(map(repr, wrong))
    assert len(allowed) > LINES / 20
