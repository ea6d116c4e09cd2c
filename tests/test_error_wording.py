"""Agents' errors, as ours."""

import time

import pytest

from acpmux.agents.reports import faults, quota


def internal(words, /, **data):
    return {"code": -32603, "message": f"Internal error{words}", "data": data}


@pytest.mark.parametrize(
    ("error", "reason", "words"),
    [
        (internal(": API Error: 400 no", errorKind="unknown"), "agent.error", "API Error: 400 no"),
        (internal(": slow down", errorName="provider.rate-limit"), "agent.rate_limited", "slow down"),
        (internal("", details="429 slow down"), "agent.rate_limited", "429 slow down"),
        (internal("", message="No more.", codexErrorInfo="usageLimitExceeded"), "agent.rate_limited", "No more"),
        (internal("", service="session"), "agent.error", "session"),
        (internal(""), "agent.error", "it gave no cause"),
        (internal(": cannot read /tmp/429/a"), "agent.error", "cannot read /tmp/429/a"),
        ({"message": '429: {"type":"x","message":"wait"}'}, "agent.rate_limited", "429: wait"),
        ({"message": '{"error":{"message":"{\\"error\\":{\\"message\\":\\"no\\"}}"}}'}, "agent.error", "no"),
        ({"message": "expected {a} here"}, "agent.error", "expected {a} here"),
        ("broken", "agent.error", "broken"),
    ],
)
def test_an_error_is_one_plain_sentence(error, reason, words):
    ours = faults.from_error("x", error)
    assert (ours.reason, ours.message.partition(": ")[2]) == (reason, f"{words}.")


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("Please retry in 34.5s.", 34.5), ("It will reset after 2h3m4s.", 7384), ("Try again in 1 hour 5 minutes", 3900)],
)
def test_a_wait_that_the_provider_names_gives_the_reset_time(words, seconds):
    before = time.time()
    resets_at = faults.from_error("x", {"code": 429, "message": words}).summary()["resetsAt"]
    assert before <= resets_at - seconds <= time.time()


def test_a_reset_time_is_that_of_the_last_full_meter_and_is_never_in_the_past():
    meters = [
        {"status": status, "resetsAt": f"1970-01-0{day}T00:00:00Z"}
        for day, status in ((2, "exceeded"), (3, "exceeded"), (4, "warning"))
    ]
    assert (resets_at := quota.reset_in_update({"pools": [{"meters": meters}, {"meters": None}]})) == 2 * 86400
    assert "resetsAt" not in faults.from_error("x", {"code": 429, "message": "no"}, (), resets_at).summary()
