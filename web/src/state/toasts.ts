// Passing word of this page's own. Moves have bulletins that the daemon keeps.

import { computed, effect, signal } from "@preact/signals";
import { socket } from "../wire/daemon";
import { messageOf, reasonOf } from "../wire/socket";
import { machines } from "./chats";

interface Toast {
  text: string;
  failed: boolean;
  reason: string;
}

const SHOWN_MS = 6000;
const OUTAGES = ["disconnected", "machine.unreachable"];

export const toasts = signal<Toast[]>([]);

export const dismiss = (toast: Toast) => (toasts.value = toasts.peek().filter((each) => each !== toast));

/** A failure stays until it is dismissed, or until three newer ones push it out. */
export function tell(text: string, failed = false, reason = "") {
  const toast = { text, failed, reason };
  toasts.value = [...toasts.peek().filter((each) => each.text !== text), toast].slice(-3);
  if (!failed) setTimeout(() => dismiss(toast), SHOWN_MS);
}

/** Let work run on, and say so if it fails. */
export function attempt(work: Promise<unknown>) {
  work.catch((error) => tell(messageOf(error), true, reasonOf(error)));
}

/** Word of an outage goes when the outage does, since it would then be false. */
export function followOutages() {
  const inTouch = computed(() => Boolean(socket.value) && machines.value.every((each) => each.status === "connected"));
  effect(() => {
    if (inTouch.value) toasts.value = toasts.peek().filter((each) => !OUTAGES.includes(each.reason));
  });
}
