"""Every topic's handlers and hooks, by method."""

from acpmux.daemon.handlers import (
    acp,
    attention,
    chats,
    diff,
    doctor,
    environments,
    family,
    fleet,
    gc,
    lineage,
    link,
    machines,
    mail,
    moves,
    overview,
    recovery,
    relay,
    removal,
    search,
    tools,
    views,
    web,
)

_TOPICS = (
    acp,
    chats,
    overview,
    attention,
    search,
    machines,
    environments,
    diff,
    doctor,
    fleet,
    gc,
    link,
    moves,
    recovery,
    removal,
    lineage,
    mail,
    family,
    relay,
    tools,
    views,
    web,
)
HANDLERS = {name: handler for topic in _TOPICS for name, handler in topic.handlers.items()}
_HOOKS = [each for topic in _TOPICS for each in topic.handlers.hooks]
HOOKS = {name: [hook for its, hook in _HOOKS if its == name] for name, _ in _HOOKS}
