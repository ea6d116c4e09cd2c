// What follows a move that this tab began: a terminal in the synced folder. Both lists outlive a reload.

import { effect } from "@preact/signals";
import { messageOf } from "../wire/socket";
import type { MoveBulletin } from "../wire/table";
import { moves } from "./chats";
import { stored } from "./stored";
import { openTerminal } from "./terminals";

export interface Unopened {
  bulletin: MoveBulletin;
  why: string;
}

/** For each chat, the id of the attempt. */
const expected = stored<Record<string, string>>("moves", {});
/** The moves that are done, and whose terminal did not open. */
export const unopened = stored<Unopened[]>("unopened", []);

export async function expectMove(chat: string, started: Promise<unknown>) {
  const bulletin = (await started) as MoveBulletin;
  forget(chat);
  expected.value = { ...expected.peek(), [chat]: bulletin.id };
}

export function forget(chat: string) {
  unopened.value = unopened.peek().filter((each) => each.bulletin.sessionId !== chat);
}

/** Moves nothing. A terminal that is open or opening there is the one that it gets. */
export async function openSyncedFolder(bulletin: MoveBulletin) {
  try {
    if (bulletin.shell) await openTerminal(bulletin.sessionId, bulletin.shell.params, { focus: false });
    forget(bulletin.sessionId);
  } catch (error) {
    forget(bulletin.sessionId);
    unopened.value = [...unopened.peek(), { bulletin, why: messageOf(error) }];
  }
}

export function followMoves() {
  effect(() => {
    const waiting = expected.value;
    const done = moves.value.find((each) => each.state === "done" && waiting[each.sessionId] === each.id);
    if (!done) return;
    expected.value = Object.fromEntries(Object.entries(waiting).filter(([chat]) => chat !== done.sessionId));
    void openSyncedFolder(done);
  });
}
