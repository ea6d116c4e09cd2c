// The one dialog or menu that is open. Each question resolves to null when it is dismissed.

import { signal } from "@preact/signals";

export interface Item {
  label: string;
  detail?: string;
  /** What typing finds it by, if that is more than its label. */
  words?: string;
  current?: boolean;
  danger?: boolean;
  run: () => void;
}

export type Dialog = { dismissed?: () => void } & (
  | { kind: "palette" | "new" }
  | { kind: "pick"; title: string; items: Item[] }
  | { kind: "menu"; title: string; items: Item[]; x: number; y: number }
  | { kind: "text"; title: string; initial: string; accept(text: string): void }
  | { kind: "confirm"; title: string; text: string; quoted?: string; accept(): void }
);

export const dialog = signal<Dialog | null>(null);

export function closeDialog() {
  const open = dialog.peek();
  dialog.value = null;
  open?.dismissed?.();
}

export function show(next: Dialog) {
  closeDialog();
  dialog.value = next;
}

/** Run it, then close the dialog that offered it, unless it opened another. */
export function choose(run: () => void) {
  const open = dialog.peek();
  run();
  if (dialog.peek() === open) closeDialog();
}

export const pick = <T>(title: string, choices: (Omit<Item, "run"> & { value: T })[]) =>
  new Promise<T | null>((resolve) => {
    const items = choices.map((each) => ({ ...each, run: () => resolve(each.value) }));
    show({ kind: "pick", title, items, dismissed: () => resolve(null) });
  });

export const askText = (title: string, initial: string) =>
  new Promise<string | null>((accept) => show({ kind: "text", title, initial, accept, dismissed: () => accept(null) }));

/** `quoted` is a file that the person must see as it is. */
export const confirm = (title: string, text: string, quoted?: string) =>
  new Promise<true | null>((resolve) =>
    show({ kind: "confirm", title, text, quoted, accept: () => resolve(true), dismissed: () => resolve(null) }),
  );

/** At the pointer, or under the element that a key or a tap chose. */
export function placeOf(event: MouseEvent) {
  const box = (event.currentTarget as Element).getBoundingClientRect();
  return event.button === 2 ? { x: event.clientX, y: event.clientY } : { x: box.left, y: box.bottom + 4 };
}
