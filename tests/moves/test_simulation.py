"""The driver's state machine against modelled ends, over a network that loses, delays and reorders."""

import random

import msgspec
import pytest

from acpmux.moves import state
from acpmux.moves.state import Done, Failed, Judged, State

LOST = {"reason": "machine.disconnected", "message": "cut", "retryable": True}


class Ends:
    """The rules that moves/source.py and moves/destination.py keep. test_faults.py holds the real ones to them."""

    def __init__(self):
        self.frozen_by = self.arrival = None
        self.marks, self.thawed = {}, set()
        self.source_owns, self.destination_owns, self.staged = True, False, False
        self.queue, self.late_prompts, self.delivered, self.ran = [], [], set(), []

    def prompt(self, number):
        (self.late_prompts if self.source_owns and self.frozen_by else self.queue).append(number)

    def runners(self):
        return int(self.source_owns and not self.frozen_by) + int(self.destination_owns)

    def work(self):
        if self.runners() and self.queue:
            self.ran.append(self.queue.pop(0))

    def serve(self, move, action):
        """The driver's event, or None for a step that is refused as stale."""
        if action in ("verdict", "discard"):
            if self.marks.setdefault(move, "refused") == "refused" and self.arrival == move:
                self.arrival, self.staged = None, False
            return Judged(self.marks[move] == "adopted") if action == "verdict" else Done(action)
        if action == "thaw":
            self.thawed.add(move)
            if self.frozen_by == move and self.source_owns:
                self.frozen_by, self.queue, self.late_prompts = None, self.queue + self.late_prompts, []
        elif action == "release" and self.frozen_by == move:
            self.source_owns = False
            self.queue += [each for each in self.late_prompts if each not in self.delivered]
            self.delivered |= set(self.late_prompts)
        elif action == "freeze":
            if move in self.thawed or self.frozen_by:
                return None
            self.frozen_by = move
        elif action != "release":
            return self._at_destination(move, action)
        return Done(action)

    def _at_destination(self, move, action):
        if move in self.marks or self.destination_owns or (action != "check" and self.arrival != move):
            return None
        if action == "check":
            self.arrival = move
        elif action == "stage":
            self.staged = self.frozen_by == move
        elif action == "adopt":
            if not self.staged:
                return None
            self.marks[move], self.destination_owns = "adopted", True
        return Done(action)


def simulate(seed, step):
    rng, ends, late = random.Random(seed), Ends(), []
    move, now, prompts = 1, State(), 0
    for tick in range(400):
        faulty = tick < 300
        if faulty and rng.random() < 0.2:
            ends.prompt(prompts := prompts + 1)
        if late and rng.random() < 0.2:
            ends.serve(*late.pop(rng.randrange(len(late))))
        if not now.todo and not now.adopted:
            move, now = move + 1, State()
        if now.todo:
            action, event = rng.choice(now.todo), None
            fate = rng.choice(["ok"] * 5 + ["request lost", "answer lost", "late"]) if faulty else "ok"
            if fate == "late":
                late.append((move, action))
            elif fate != "request lost":
                event = ends.serve(move, action)
            # A driver that dies is the same as a lost answer, once its state has been through the store.
            now = step(now, event if event and fate == "ok" else Failed(action, LOST))
            now = msgspec.convert(msgspec.to_builtins(now), State)
        assert ends.runners() <= 1, "two owners"
        ends.work()
    assert now == State((), adopted=True) and ends.destination_owns and not ends.source_owns, "it never finished"
    assert sorted(ends.ran) == list(range(1, prompts + 1)), "a prompt was lost, or ran twice"


def test_through_any_faults_there_is_one_owner_and_each_prompt_runs_once():
    for seed in range(500):
        simulate(seed, state.step)


def test_the_simulation_catches_a_driver_that_thaws_without_the_verdict():
    def careless(now, event):
        doubtful = isinstance(event, Failed) and event.action == "adopt"
        return State(("thaw", "discard"), stop=LOST) if doubtful else state.step(now, event)

    with pytest.raises(AssertionError, match="two owners"):
        for seed in range(500):
            simulate(seed, careless)
