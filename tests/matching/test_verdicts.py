"""What rules and policies decide, from the request alone."""

import json
import subprocess

import pytest

from acpmux.chats.requests.matching import claude_settings
from acpmux.chats.requests.matching.actions import Action, read_action, typed_action
from acpmux.chats.requests.matching.patterns import Rule, parse_pattern
from acpmux.chats.requests.matching.proposals import propose
from acpmux.chats.requests.matching.verdicts import folders_after, judge
from acpmux.wire.display import tool_calls
from acpmux.wire.errors import AcpmuxError


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/a.py").touch()
    (folder.parent / "secret").touch()
    (folder / "src/link").symlink_to("../../secret")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def rules(*texts):
    return [Rule(effect, parse_pattern(pattern)) for effect, pattern in (text.split(" ", 1) for text in texts)]


def with_effect(effect, project, given, policy, requests):
    """The requests that get this effect, so that a failure shows which ones differ."""
    return [text for text in requests if judge(given, typed_action(text), policy, [str(project)]).effect == effect]


def check(project, given, policy, **expected):
    for effect, requests in expected.items():
        assert with_effect(effect, project, given, policy, requests) == requests


def test_patterns_are_read_as_people_type_them():
    spellings = {
        " pytest   * ": "pytest *",
        "pytest:*": "pytest *",
        "Bash(npm run test:*)": "npm run test *",
        'git commit -m "a; b"': "git commit -m 'a; b'",
        "Edit: src/**": "edit:src/**",
        "mcp__github__get_issue": "mcp:github/get_issue",
        "mcp:github": "mcp:github/*",
        "WebFetch(domain:Example.com)": "host:example.com",
    }
    assert {text: parse_pattern(text).text for text in spellings} == spellings
    assert all(parse_pattern(text).text == text for text in spellings.values())


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "names nothing"),
        ("make && make test", "a rule of its own"),
        ("echo 'a", "quote"),
        ("path:src", "only edit:"),
        ("host:https://a.org/x", "only the host's name"),
        ("edit:../x", "from / or ~/"),
        ("Read(.env)", "no rule can name"),
    ],
)
def test_a_bad_pattern_says_how_to_write_it(text, advice):
    with pytest.raises(AcpmuxError, match=advice):
        parse_pattern(text)


def test_a_line_is_allowed_only_if_all_that_it_does_is(project):
    given = rules("allow pytest *", "allow git commit *", "allow CI=1 make", "allow cat /etc/*", "allow sudo *")
    heredoc = "git commit -m \"$(cat <<'EOF'\nFix `a` and $b\nEOF\n)\""
    check(
        project,
        given,
        "approve-reads",
        allow=[
            *("pytest", "cd src && timeout 60 pytest -k 'a or b' 2>&1 | tail -5", "pytest >/dev/null", "CI=1 make"),
            *("cat /etc/hosts", heredoc, "git commit -m '/api/users is slow'", "pytest $?"),
        ],
        ask=[
            *("pytests", "./pytest", "pytest; rm x", "pytest $(rm x)", "pytest > out", "X=1 pytest", "CI=2 make"),
            *("cd .. && pytest", "pytest ../other", "pytest --rootdir=/etc", "pytest $X", "pytest 'a", "sudo rm x"),
            *("cat /etc/../root/x", "pytest < src/link", "pytest $(echo /etc)", 'pytest "`echo ..`/x"'),
            *(heredoc.replace("Fix `a` and $b", "/etc/hosts"), heredoc.replace("\n)", "\necho /etc\n)")),
        ],
    )


def test_a_deny_rule_holds_under_approve_all_in_any_disguise(project):
    given = rules(
        "allow *", "deny git push *", "deny rm -rf *", "ask npm publish *", "deny edit:.env", "deny host:a.org"
    )
    check(
        project,
        given,
        "approve-all",
        deny=[
            *("X=1 git push", "'git' pu\"sh\"", "/usr/bin/git -C src push", "env -u A B=1 git push", "rm x -f -r"),
            *("sudo -u me nice -n 5 git push", "bash -lc 'ls; git push'", "for a in b; do git push; done"),
            *(
                "find . -exec rm -fr {} +",
                "ls | xargs rm -rf",
                "echo a > src/.env",
                "edit:.ENV",
                "curl https://A.org/x",
            ),
        ],
        ask=["npm publish", "git $(echo push)", "$GIT push", "echo git push | sh", "git -c alias.p=push p", "rm .env"],
        allow=["git commit -m push", "rm *.pyc", "echo git push", "for a in b; do echo $a; done", "edit:src/a.py"],
    )
    check(project, rules("allow *"), "deny-all", deny=["ls"])


def test_a_verdict_names_its_rule_or_why_it_is_asked(project):
    def reason(text):
        given = [Rule("allow", parse_pattern("pytest *"), "everywhere")]
        return judge(given, typed_action(text), "ask", [str(project)]).reason

    assert reason("pytest -q") == "The rule allow `pytest *` (everywhere) allows it."
    assert reason("pytest && make") == "It is asked because no rule allows `make`."


def test_rules_name_paths_tools_and_hosts(project):
    given = rules(
        "allow edit:src/**", "allow edit:*.json", "allow edit:.envrc", "allow mcp:my-db", "allow host:*.a.org"
    )
    check(
        project,
        given,
        "ask",
        allow=["edit:src/new/b.py", "edit:c/d.json", "edit:.envrc", "mcp:my_db/query", "https://docs.a.org/x"],
        ask=[
            *("edit:b.py", "edit:src/link", "edit:src/.git/config", "edit:.mcp.json", "edit:../e.json", "ls"),
            *("mcp:other/query", "mcp:acpmux/list_sessions", "https://docs.a.org.b.org", "https://docs.a.org@b.org"),
        ],
    )


def test_approve_reads_allows_commands_that_only_read_inside(project):
    (project / "--pre=rm.txt").touch()
    check(
        project,
        [],
        "approve-reads",
        allow=[
            *("ls -la", "grep -rn x . | head -3", "cat src/*.py", "sed -n 1,5p src/a.py", "find . -name '*.py'"),
            *("git status --short && git diff --stat", "git log --oneline -5", "mcp:acpmux/list_sessions"),
        ],
        ask=[
            *("cat src/link", "cat src/l*", "cd src; cat link", "ls ..", "cat ~/x", "grep -R x .", "grep -f/etc/x"),
            *("rg --pre=rm x", "rg x *.txt", "find . -delete", "sort -o a b", "sed -n 1p -i a", "cat $(echo a)"),
            *("git diff --output=a", "git -c a=b log", "git branch new", "ls > a", "mcp:acpmux/start_session"),
        ],
    )
    check(project, [], "approve-edits", allow=["ls > a"], ask=["ls > .envrc", "ls > src/link"])


def test_git_is_asked_where_its_config_would_run_a_program(project):
    subprocess.run(["git", "init", "-q", "--bare", "made"], cwd=project, check=True)
    check(project, [], "approve-reads", allow=["git log"], ask=["cd made && git log"])
    subprocess.run(["git", "config", "core.fsmonitor", "./watch"], cwd=project, check=True)
    check(project, [], "approve-reads", ask=["git status"])


def test_a_cd_that_lasts_counts_for_the_next_command(project):
    folders = [str(project)]
    after = tuple(folders_after(typed_action("cd src; cd /etc"), folders))
    assert after == (f"{project}/src",)
    assert judge([], Action("command", "cat link"), "approve-reads", folders).effect == "allow"
    assert judge([], Action("command", "cat link", earlier_folders=after), "approve-reads", folders).effect == "ask"


def test_the_proposal_covers_the_next_such_request_and_nothing_risky(project):
    proposals = {
        "git status && pytest -q | tail": ["pytest *"],
        "python -m pytest -x": ["python -m pytest *"],
        "uv run pytest a; npm run build": ["uv run pytest *", "npm run build *"],
        "CI=1 cargo test --all": ["CI=1 cargo test *"],
        "git push origin main": ["git push origin main"],
        "python -c 'print(1)'": ["python -c 'print(1)'"],
        "sudo make install": ["sudo make install"],
        "git -C src add -A": ["git add *"],
        "git commit -F - <<'EOF'\nFix it\nEOF": ["git commit *"],
        "npx jest a.test.js 2>&1 | tee log": ["npx jest *", "tee log"],
        "gcloud compute instances list --zone a": ["gcloud compute instances list *"],
        "gh run view 1 && gh pr diff 2": ["gh run view *", "gh pr diff *"],
        "git push 2>&1 | tail": ["git push"],
        "python3 <<'EOF'\nprint(1)\nEOF": [],
        "cd src && uv run python - <<'EOF'\nprint(1)\nEOF": [],
        "cat src/a.py | timeout 5 python3": [],
        "cat <<'EOF' | sh\nls\nEOF": [],
        "ls | xargs rm": [],
        "rm *.pyc": [],
        "make > out": [],
        "edit:src/a.py": ["edit:src/**"],
        "edit:.claude/settings.json": ["edit:./.claude/settings.json"],
        "mcp:my-db/query": ["mcp:my-db/query"],
        "https://a.org/x": ["host:a.org"],
    }
    assert {text: propose(typed_action(text), [], "approve-reads", [str(project)]) for text in proposals} == proposals


def test_a_command_that_other_arguments_make_dangerous_is_proposed_word_for_word(project):
    lines = [
        *("aws --profile prod s3 ls", "gh -R a/b pr view", "docker system df", "docker compose exec web ls"),
        *("terraform apply", "gh repo delete a", "git submodule foreach ls", "git switch main", "git stash drop"),
        *(
            "npm install",
            "python -m pip install a",
            "uv run env ls",
            "npx -y a",
            "deno eval 1",
            "psql -l",
            "crontab -l",
        ),
    ]
    assert [propose(typed_action(line), [], "ask", [str(project)]) for line in lines] == [[line] for line in lines]


def test_a_commit_message_with_an_unquoted_marker_is_text_unless_the_shell_expands_it(project):
    plain, *expanded = (f'git commit -m "$(cat <<EOF\n{body}\nEOF\n)"' for body in ("Fix it", "$HOME", "`ls`", "a\\b"))
    check(project, rules("allow git commit *"), "approve-reads", allow=[plain], ask=expanded)


def test_a_chain_may_go_back_up_only_after_a_cd_that_surely_worked(project):
    check(
        project,
        rules("allow pytest *"),
        "approve-edits",
        allow=["cd src && pytest && cd ..", "cd src && pytest 2>&1 | tail && cd .. && ls", "cd src && ls ../src"],
        ask=[
            *("cd src; cd ..", "cd src && pytest; cd ..", "cd src && pytest || cd ..", "ls || cd src && cd .."),
            *("ls | cd src && cd ..", "(cd src) && cd ..", "! cd src && cd ..", "ls $(cd src && ls) && cd .."),
            *("cd src && pytest\ncd ..", "cd src && cd ../..", "ls > ../a && cd src && ls", "cd src && ls > link"),
        ],
    )


def test_git_with_a_folder_counts_as_git_in_that_folder(project):
    subprocess.run(["git", "init", "-q", "--bare", "made"], cwd=project, check=True)
    check(
        project,
        rules("allow git add *", "deny git push *"),
        "approve-reads",
        allow=[f"git -C {project} status --short", "git -C src add -A", "git -C src diff ../src"],
        ask=["git -C .. status", "git -C made log", "git -C src add link", "git -C src -C ../.. log", "git -C s* log"],
        deny=["git -C src push"],
    )


def test_each_agents_way_of_asking_is_read():
    def text(words):
        return [{"type": "content", "content": {"type": "text", "text": words}}]

    line = "echo '$a'"
    earlier = {"kind": "execute", "rawInput": {"command": line, "cwd": "sub"}}
    calls = {
        "codex": tool_calls.with_earlier(earlier, {"rawInput": {"command": "\"echo '\"'$a'\"'\""}}),
        "gemini": {"toolCallId": "run_shell_command_1", "kind": "execute", "title": line, "content": text("[in sub]")},
        "opencode": {"kind": "execute", "rawInput": {"command": line, "cwd": "/project", "workdir": "sub"}},
        "qwen": {"kind": "execute", "rawInput": {"command": line, "directory": "sub"}},
        "kimi": {"kind": "execute", "title": "Bash", "content": text(json.dumps({"command": line, "cwd": "sub"}))},
    }
    for agent, call in calls.items():
        assert read_action(call, agent) == Action("command", line, "sub"), agent
    tools = {
        "claude": {"_meta": {"claudeCode": {"toolName": "mcp__db__run_it"}}},
        "codex": {
            "kind": "execute",
            "_meta": {"is_mcp_tool_call": True},
            "rawInput": {"server": "db", "tool": "run_it"},
        },
        "gemini": {"_meta": {"gemini-cli": {"mcp": {"server_name": "db", "tool_name": "run_it"}}}},
        "opencode": {"kind": "other", "title": "db_run_it"},
        "kimi": {"kind": "other", "title": "mcp__db__run_it"},
    }
    for agent, call in tools.items():
        assert ("db", "run_it") in read_action(call, agent).tool_readings(), agent
    unsaid = read_action({"kind": "execute", "title": "pytest"}, "other")
    assert judge(rules("allow *"), unsaid, "ask", ["/project"]).effect == "ask"
    assert judge(rules("deny rm *"), unsaid, "approve-all", ["/project"]).effect == "ask"


def test_claudes_allow_rules_count_only_from_a_file_outside_the_project(project):
    def read(file):
        return [(rule.effect, rule.pattern.text) for rule in claude_settings.rules_in(file, [str(project)])]

    permissions = {"allow": ["Bash(git diff*)", "Read(x)", "Bash(a | b)", 7], "deny": ["mcp__db"]}
    settings = b"\xef\xbb\xbf" + json.dumps({"permissions": permissions}).encode() + b"\r\n"
    for folder in (project, project.parent):
        (folder / "settings.json").write_bytes(settings)
    (project.parent / "linked.json").symlink_to(project / "settings.json")
    assert read(project.parent / "settings.json") == [("allow", "git diff* *"), ("deny", "mcp:db/*")]
    assert read(project.parent / "linked.json") == [("deny", "mcp:db/*")]
