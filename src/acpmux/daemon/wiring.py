"""Builds every long-lived object of the daemon, connects them to each other, and sets them to work.

A constructor only reads: it starts no task and listens to no other object. So `start` shows all that runs in a daemon
with no client, and who is told of each change, in which order.

Three kinds of listener come and go with a connection, and so connect themselves, after those here:
`Reporter` to `roster.changed`, `Subscriptions` to `fleet.chat_moved`, and `Descendants` to `families.changed`.
A call that merely waits for a condition uses `roster.watchers`, which are notified after the listeners.
"""

from __future__ import annotations

import asyncio
from functools import partial

from acpmux.chats.attention.indexer import Indexer
from acpmux.chats.host import Host
from acpmux.chats.lineage import staging
from acpmux.chats.roster import Roster
from acpmux.daemon import accepting
from acpmux.daemon.background.alerts import Alerter
from acpmux.daemon.background.narrowing import Narrower
from acpmux.daemon.background.project_watch import ProjectWatch
from acpmux.daemon.background.spares import Spares
from acpmux.daemon.background.staying_awake import StayingAwake
from acpmux.daemon.background.upkeep import Upkeep
from acpmux.daemon.changes import ChatChanges
from acpmux.daemon.services import Services
from acpmux.daemon.tasks import Tasks
from acpmux.daemon.views import listing
from acpmux.daemon.views.bulletins import Bulletins
from acpmux.daemon.web.site import WebSite
from acpmux.folders.diff import baseline
from acpmux.machines.directory import Directory
from acpmux.machines.families import Families
from acpmux.machines.family_reporter import FamilyReporter
from acpmux.machines.fleet import Fleet
from acpmux.machines.install import build
from acpmux.machines.rule_sharing import RuleSharer
from acpmux.machines.witnesses import Witnesses
from acpmux.mail.courier import Courier
from acpmux.mail.news import ParentNotifier
from acpmux.mail.post import Post
from acpmux.moves.mover import Mover
from acpmux.moves.removal import Remover
from acpmux.moves.restore.reconciling import Reconciler
from acpmux.moves.restore.recovery import Recovery
from acpmux.moves.syncing import Syncer


def start(host: Host, roster: Roster, leaving: asyncio.Event) -> Services:
    """Bring the daemon to life around a roster that is loaded. Nothing here awaits, so no task sees it half done."""
    # 1. Build.
    build_id = build.identify()
    tasks = Tasks()
    fleet = Fleet(host, roster)
    directory = Directory(roster, fleet)
    families = Families(roster, fleet)
    family_reporter = FamilyReporter(roster, fleet, families)
    narrower = Narrower(host, fleet, families, tasks)
    courier = Courier(host, roster, fleet)
    post = Post(host, roster, fleet, courier)
    parent_notifier = ParentNotifier(roster, courier)
    rule_sharer = RuleSharer(host, roster, fleet)
    mover = Mover(host, roster, fleet, rule_sharer)
    syncer = Syncer(host, fleet, mover.here)
    remover = Remover(host, roster, fleet, mover)
    recovery = Recovery(host, roster, fleet)
    witnesses = Witnesses(host.db)
    reconciler = Reconciler(roster, fleet, mover, recovery, witnesses)
    changes = ChatChanges(mover)
    needing_person = listing.needing_person(directory, mover, changes)
    alerter = Alerter(host, directory, mover, changes, tasks)
    bulletins = Bulletins(roster, mover, tasks)
    project_watch = ProjectWatch(host, roster)
    indexer = Indexer(host, roster)
    upkeep = Upkeep(host, roster, indexer)
    spares = Spares(host, roster)
    staying_awake = StayingAwake(host, roster)
    site = WebSite(host, build_id, leaving)
    services = Services(
        build=build_id,
        host=host,
        tasks=tasks,
        leaving=leaving,
        roster=roster,
        fleet=fleet,
        families=families,
        narrower=narrower,
        rule_sharer=rule_sharer,
        post=post,
        courier=courier,
        mover=mover,
        syncer=syncer,
        remover=remover,
        recovery=recovery,
        witnesses=witnesses,
        changes=changes,
        needing_person=needing_person,
        bulletins=bulletins,
        project_watch=project_watch,
        indexer=indexer,
        upkeep=upkeep,
        site=site,
    )

    # 2. Connect. Each signal's listeners run in the order given here.
    # A chat of this machine has changed. This is emitted for every chunk of output, so its listeners must be quick.
    roster.changed.connect(project_watch.on_change)  # before any that reads a summary, which it adds to
    roster.changed.connect(families.on_local_change)  # next, so that the others see families that are up to date
    roster.changed.connect(changes.on_local_change)
    roster.changed.connect(recovery.on_change)
    roster.changed.connect(courier.on_local_change)
    roster.changed.connect(parent_notifier.on_change)
    roster.changed.connect(remover.on_change)
    roster.changed.connect(indexer.on_change)
    roster.changed.connect(spares.on_change)
    roster.changed.connect(staying_awake.on_change)
    roster.moved.connect(fleet.on_local_move)
    roster.watchers.add(alerter.sweep_soon)

    host.project_renamed.connect(roster.on_project_renamed)
    host.project_renamed.connect(rule_sharer.on_project_renamed)

    fleet.chat_changed.connect(families.on_change)
    fleet.chat_changed.connect(changes.on_change)
    fleet.chat_changed.connect(courier.on_change)
    fleet.chat_moved.connect(lambda _: family_reporter.report_anew())
    fleet.chat_moved.connect(lambda _: courier.send_due())
    fleet.chat_gone.connect(remover.catch_up_with)
    fleet.linking.connect(narrower.send_owed)  # so that a narrower policy arrives before the prompts that waited
    fleet.linking.connect(rule_sharer.on_linking)  # likewise for rules
    fleet.linked.connect(reconciler.start)
    fleet.linked.connect(mover.settle_all)
    fleet.linked.connect(mover.here.folders.get_ready)
    fleet.linked.connect(remover.catch_up)
    fleet.linked.connect(family_reporter.report_anew)
    fleet.linked.connect(courier.send_due)

    families.changed.connect(narrower.on_family_change)
    families.changed.connect(family_reporter.on_family_change)
    families.changed.connect(post.on_family_change)

    recovery.rolled_back.connect(reconciler.start)
    host.db.stamped.connect(witnesses.tell_soon)
    host.db.stamped.connect(upkeep.on_write)

    # 3. Begin.
    recovery.begin()  # first, because a chat that a restore has put in doubt must not run
    roster.begin()
    project_watch.look_again()
    fleet.begin(partial(accepting.from_dialed_machine, services))
    mover.begin()
    narrower.send_owed()
    parent_notifier.begin()
    courier.send_due()
    alerter.sweep_soon()
    _delete_files_of_removed_chats(host, roster)
    tasks.start(staging.clear_leftovers(roster, staging.leftovers(host)))
    tasks.start(spares.run())
    tasks.start(indexer.run())
    tasks.start(staying_awake.run())
    tasks.start(upkeep.run())
    site.begin(partial(accepting.from_browser, services))
    tasks.start(site.come_back())
    return services


def _delete_files_of_removed_chats(host: Host, roster: Roster) -> None:
    """A crash can come between removing a chat from the store and deleting the files that belong to it."""
    chat_ids = {*roster.chats, *roster.away}
    host.variables.forget_others(chat_ids)
    baseline.forget_others(host.home.state, chat_ids)
