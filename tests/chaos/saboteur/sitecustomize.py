"""Breaks promise N for the chat named brokenN. Python runs this in each process that has its folder on its path."""

import sys


def instead(owner, name):
    """The replacement gets the original as its first argument."""

    def install(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments: replacement(original, *arguments))

    return install


def break_daemon():
    from acpmux.chats import freezing
    from acpmux.chats import turn_events as on
    from acpmux.chats.chat import Chat
    from acpmux.chats.process.runner import Runner
    from acpmux.chats.prompts import queue
    from acpmux.chats.requests import open_requests
    from acpmux.chats.roster import Roster
    from acpmux.store.prompts import Prompt

    @instead(queue, "accept")
    def drop_or_double(accept, chat, content, prompt_id):
        if chat.name == "broken1":
            return Prompt(prompt_id, "queued", None, 1)
        return accept(chat, content, None if chat.name == "broken2" else prompt_id)

    @instead(Runner, "begin")
    def end_a_reattached_agent(begin, runner):
        if runner._chat.name == "broken3" and runner._link:
            runner._link.keeper._write(b"close\n")
        begin(runner)

    @instead(Roster, "depart")
    def keep_a_moved_chat(depart, roster, chat, host):
        if chat.name != "broken4":
            return depart(roster, chat, host)
        with chat.change(of_move=True) as change:
            return freezing.thaw(chat, change)

    @instead(open_requests, "apply_policy")
    def allow_unasked(apply_policy, chat, change, config, request, shown, judgements):
        if change.record.name != "broken6":
            return apply_policy(chat, change, config, request, shown, judgements)
        return change.apply(
            on.RequestDecided(request, {"outcome": {"outcome": "selected", "optionId": "o3"}}, "policy")
        )

    status = Chat.status.fget
    Chat.status = property(lambda chat: "idle" if chat.name == "broken7" else status(chat))


def break_sync():
    from acpmux.folders.sync import plan

    @instead(plan._Planner, "_settle")
    def let_the_sender_win(settle, planner, merged):
        for path in [each for each in merged.clashes if each.startswith("broken5")]:
            del merged.clashes[path]
            merged.result[path] = planner._files.theirs[path]
        settle(planner, merged)


if "acpmux.daemon" in sys.orig_argv:
    break_daemon()
elif "acpmux.folders.worker" in sys.orig_argv:
    break_sync()
