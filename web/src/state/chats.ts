// The live list of chats, machines and moves.

import { batch, computed, signal } from "@preact/signals";
import { t } from "../text";
import { follow } from "../wire/daemon";
import type { Chat, ChatList, ListedChat, ListedMachine, MoveBulletin } from "../wire/table";

/** As a tree: children follow their parent. Null until the first answer. */
export const chats = signal<ListedChat[] | null>(null);
export const machines = signal<ListedMachine[]>([]);
export const moves = signal<MoveBulletin[]>([]);
/** One map, changed in place, since copying thousands of chats at each status would be felt in typing. */
const known = new Map<string, ListedChat>();
export const byRecency = computed(() =>
  (chats.value ?? []).toSorted(
    ({ session: a }, { session: b }) => b.activeAt - a.activeAt || b.createdAt - a.createdAt,
  ),
);
export const needy = computed(() =>
  (chats.value ?? [])
    .filter((each) => each.needsPerson)
    .sort((a, b) => waitedSince(a.session) - waitedSince(b.session)),
);
/** In seconds, and fresh enough for an age. */
export const now = signal(Date.now() / 1000);

const waitedSince = (chat: Chat) => chat.needs?.since ?? chat.activeAt;
/** Whatever calls this follows the list. */
export const listedAs = (id?: string | null) => (chats.value && id ? known.get(id) : undefined);
export const parentOf = (chat: Chat) => chat.startedBy ?? chat.spawnedBy;
export const nameOf = (id: string) => listedAs(id)?.session.name ?? t("chat.another");
export const needOf = (chat: Chat) => chat.needs?.message ?? chat.error?.message ?? t(`status.${chat.status}`);

export function descendants(id: string): ListedChat[] {
  const [top, all] = [listedAs(id), chats.value ?? []];
  const after = top ? all.slice(all.indexOf(top) + 1) : [];
  const end = after.findIndex((each) => each.depth <= (top?.depth ?? 0));
  return end < 0 ? after : after.slice(0, end);
}

function take(news: ChatList) {
  for (const each of news.changed) known.set(each.session.sessionId, each);
  if (news.order) {
    const ordered = news.order.flatMap((id) => known.get(id) ?? []);
    known.clear();
    for (const each of ordered) known.set(each.session.sessionId, each);
  }
  batch(() => {
    if (news.order || news.changed.length) chats.value = [...known.values()];
    machines.value = news.machines;
    moves.value = news.moves;
  });
}

export function followChats() {
  setInterval(() => (now.value = Date.now() / 1000), 30_000);
  void follow("chat_list", {}, { take, fail: console.error, signal: new AbortController().signal, paceMs: () => 80 });
}
