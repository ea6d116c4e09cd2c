"""Cursor's questions and plans are requests for the person. The shapes are those of Cursor's own ACP page."""

import json

from tests.acp.editor import EVERYTHING, PERMISSION, Editors
from tests.test_requests import blocked_on, last_reply

CHOICES = [{"id": "pg", "label": "Postgres"}, {"id": "lite", "label": "SQLite"}]
QUESTIONS = [
    {"id": "db", "prompt": "Which database?", "options": CHOICES},
    {"id": "tests", "prompt": "Test against which?", "options": CHOICES, "allowMultiple": True},
]
ASK = f"@@call cursor/ask_question {json.dumps({'toolCallId': 'c', 'title': 'Storage', 'questions': QUESTIONS})}@@"
_STEPS = [{"id": "1", "content": "Write the schema", "status": "pending"}]
_PLAN = {"toolCallId": "c", "name": "Store", "overview": "In short", "plan": "1. Add a table", "todos": _STEPS}
PLAN = f"@@call cursor/create_plan {json.dumps(_PLAN)}@@"


def outcome(mux):
    return json.loads(last_reply(mux))["result"]["outcome"]


def test_a_question_waits_under_any_policy_and_the_agent_gets_the_ids_that_were_chosen(mux):
    mux.new(policy="approve-all")
    blocked_on(mux, ASK)
    shown = mux.run("pending").stdout
    assert all(text in shown for text in ("Storage", "Which database?", "Test against which?", "lite (SQLite)"))
    mux.kill_daemon()
    mux.run("answer", "a", "db=sqlite", "tests=pg,lite")
    answers = [{"questionId": "db", "selectedOptionIds": ["lite"]}]
    answers.append({"questionId": "tests", "selectedOptionIds": ["pg", "lite"]})
    assert outcome(mux) == {"outcome": "answered", "answers": answers}


def test_a_plan_is_shown_whole_and_each_decision_reaches_the_agent_in_its_own_words(mux):
    mux.new(policy="approve-edits")
    blocked_on(mux, PLAN)
    shown = mux.run("pending").stdout
    assert all(text in shown for text in ("Plan: Store", "In short", "1. Add a table", "- Write the schema"))
    mux.client.allow("a")
    assert outcome(mux) == {"outcome": "accepted"}
    for prompt, decide, expected in [
        (PLAN, mux.client.deny, "rejected"),
        (PLAN, mux.client.cancel, "cancelled"),
        (ASK, mux.client.deny, "skipped"),
        (ASK, mux.client.cancel, "cancelled"),
    ]:
        blocked_on(mux, prompt)
        decide("a")
        assert outcome(mux) == {"outcome": expected}
    wrong = json.loads(mux.say("a", '@@call cursor/ask_question {"questions": 3}@@'))
    assert wrong["error"]["code"] == -32602


def test_an_editor_is_asked_in_acps_terms(mux):
    with Editors(mux) as editors:
        editor = editors(EVERYTHING)
        prompt = editor.start_prompt(editor.new(), PLAN + ASK)
        plan = editor.expect(PERMISSION)
        editor.reply(plan, {"outcome": {"outcome": "selected", "optionId": plan["params"]["options"][0]["optionId"]}})
        editor.reply(editor.expect("elicitation/create"), {"action": "accept", "content": {"db": "pg", "tests": []}})
        assert editor.stop_reason(prompt) == "end_turn"
        assert '"accepted"' in editor.said() and '"selectedOptionIds": ["pg"]' in editor.said()
