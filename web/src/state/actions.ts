// Running the daemon's actions. The palette, both menus and every button come through here.

import { labelOf, t } from "../text";
import { call, request } from "../wire/daemon";
import type { Action, Chat, ProjectFile, Restored } from "../wire/table";
import { nameOf } from "./chats";
import { askText, confirm, pick, placeOf, show, type Item } from "./dialogs";
import { expectMove } from "./moves";
import { go, route } from "./route";
import { openTerminal } from "./terminals";
import { attempt, tell } from "./toasts";

async function answers(action: Action) {
  const params = { ...action.params };
  for (const ask of action.asks) {
    const title = labelOf(ask.label);
    if (ask.choices.length) {
      const chosen = await pick(
        title,
        ask.choices.map((each) => ({ ...each, label: labelOf(each.label), value: each.params })),
      );
      if (!chosen) return null;
      Object.assign(params, chosen);
    } else if (ask.param) {
      const text = await askText(title, ask.initial);
      if (text === null) return null;
      const [param = "", inner] = ask.param.split(".");
      params[param] = inner ? { [inner]: text } : text;
    }
  }
  return !action.confirm || (await confirm(labelOf(action.label), labelOf(action.confirm))) ? params : null;
}

/** It stays until it is dismissed if anything came back under another name, since the person must go and find that. */
function tellRestored({ path, restored }: Restored) {
  const elsewhere = restored
    .filter((each) => each.path !== `${path}/${each.name}`)
    .map((each) => t("action.restored_as", { name: each.name, place: each.ref ?? each.path }));
  tell([t("action.restored", { path }), ...elsewhere].join("\n"), elsewhere.length > 0);
}

/** Shows a project's file, and trusts that very text if the person agrees. */
async function offerTrust(chat: string, { path, text, problem }: ProjectFile) {
  if (problem || text === null) return tell(problem ?? t("trust.missing", { path }), true);
  if (await confirm(t("trust.title"), t("trust.warning", { path }), text)) await call("trust", { chat, text });
}

export async function run(chat: string, action: Action) {
  const params = await answers(action);
  if (!params) return;
  if (action.id === "diff") return go({ chat, panel: "changes" });
  if (action.id === "shell") {
    if (chat !== route.peek().chat) go({ chat });
    return openTerminal(chat, params);
  }
  if (action.id === "move" || action.id === "bring_back") return expectMove(chat, request(action.method, params));
  const shown = route.peek().chat;
  const forks = action.id === "fork" || action.id === "fork_worktree";
  if (forks) tell(t("action.forking", { name: nameOf(chat) }));
  const result = await request(action.method, params);
  if (forks && route.peek().chat === shown) go({ chat: (result as Chat).sessionId });
  if (action.id === "trust") return offerTrust(chat, result as ProjectFile);
  if (action.id === "restore") tellRestored(result as Restored);
  for (const key of [...(action.shows ?? []), "advice"]) {
    const text = (result as Record<string, string | undefined>)[key];
    if (text) tell(String(text), true);
  }
  if (action.id === "remove" && route.peek().chat === chat) go({});
}

const actionsOf = async (chat: string) => (await call("actions", { chat })).actions;

export function runById(chat: string, id: Action["id"]) {
  const work = async () => {
    const action = (await actionsOf(chat)).find((each) => each.id === id);
    return action ? run(chat, action) : tell(t("action.gone"));
  };
  attempt(work());
}

export const itemsOf = async (chat: string): Promise<Item[]> =>
  (await actionsOf(chat)).map((action) => ({
    label: labelOf(action.label),
    danger: action.id === "remove",
    run: () => attempt(run(chat, action)),
  }));

export function openMenu(chat: string, event: MouseEvent) {
  event.preventDefault();
  const menu = { kind: "menu", title: t("chat.actions", { name: nameOf(chat) }), ...placeOf(event) } as const;
  attempt(itemsOf(chat).then((items) => (items.length ? show({ ...menu, items }) : tell(t("action.none")))));
}
