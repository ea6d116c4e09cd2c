// A chat's unsent text, which all clients share, and sending it exactly once.

import { computed, signal } from "@preact/signals";
import { insist, newId, once, persist } from "../wire/daemon";
import type { Attachment } from "./attachments";
import { keep, recall } from "./stored";
import { tell } from "./toasts";

const SAVE_MS = 300;
const DRAFT = "draft:";

/** What the daemon does not have yet. It outlasts the tab. */
interface Unsaved {
  text: string;
  heard: string | null;
  echoes: string[];
}

interface Unconfirmed {
  text: string;
  files: string[];
  promptId: string;
}

/** Two texts that were each typed without seeing the other. Neither is dropped. */
const joined = (theirs: string, own: string) =>
  own.startsWith(theirs) ? own : theirs.startsWith(own) ? theirs : `${theirs}\n${own}`;

/** What stays in the box once `sent` has gone: what was typed after it, or joined on before it. */
function without(sent: string, text: string) {
  if (text.startsWith(sent)) return text.slice(sent.length);
  return text.endsWith(`\n${sent}`) ? text.slice(0, -sent.length - 1) : text;
}

class Draft {
  readonly text = signal("");
  readonly attachments = signal<Attachment[]>([]);
  readonly hasPrompt = computed(() => Boolean(this.text.value.trim() || this.attachments.value.length));
  readonly sending = signal(false);
  /** Typed here, and not yet stored by the daemon. */
  private unsaved = false;
  private saving = false;
  /** This page was out of touch, so another client may have written since `heard`. */
  private behind = false;
  /** The daemon's copy, once this page has seen it. */
  private heard: string | null = null;
  /** What was saved from here, and has not come back yet. */
  private echoes: string[] = [];
  private timer = 0;

  constructor(private sessionId: string) {
    const kept = recall<Unsaved | null>(DRAFT + sessionId, null, localStorage);
    if (!kept) return;
    [this.heard, this.echoes, this.behind] = [kept.heard, kept.echoes, true];
    this.type(kept.text);
  }

  type(text: string) {
    this.show(text);
    this.unsaved = true;
    this.keep();
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => void this.save(), SAVE_MS);
  }

  /** The daemon's copy. It never replaces what is being typed, and nor does a late echo of what was. */
  hear(text: string) {
    const echo = this.echoes.indexOf(text);
    const isNews = echo < 0 && text !== this.heard;
    this.heard = text;
    this.echoes = isNews ? [] : this.echoes.slice(echo + 1);
    if (isNews && this.unsaved) this.type(joined(text, this.text.peek()));
    if (this.unsaved) void this.save();
    else if (isNews) this.show(text);
  }

  /** Tabs share the storage, so the last one to write there does the saving, and the others only show it. */
  followOtherTab({ text }: Unsaved) {
    if (this.unsaved && document.hasFocus()) return;
    this.unsaved = false;
    this.text.value = text;
  }

  private keep() {
    const unsaved: Unsaved = { text: this.text.peek(), heard: this.heard, echoes: this.echoes.slice(-2) };
    keep(DRAFT + this.sessionId, this.unsaved ? unsaved : null, localStorage);
  }

  /** Once the box has been emptied, the same words are a new prompt, which the old id would have dropped. */
  private show(text: string) {
    this.text.value = text;
    if (!text && !this.sending.peek()) keep(`sent:${this.sessionId}`, null, localStorage);
  }

  private async save() {
    if (this.saving || this.heard === null) return;
    this.saving = true;
    try {
      while (this.unsaved) await persist(() => this.saveOnce());
    } catch {
      // Such as while the chat moves. It stays here, and the next news of the chat tries again.
    } finally {
      this.saving = false;
    }
  }

  private async saveOnce() {
    const { sessionId } = this;
    if (this.behind) {
      const { status, draft } = await insist("info", { sessionId });
      // That draft is from before the outage, and saving could overwrite a newer one just as the link returns.
      if (status === "unreachable") throw new Error(status);
      this.hear(draft);
    }
    if (!this.unsaved) return;
    const text = this.text.peek();
    if (text !== (this.echoes.at(-1) ?? this.heard)) this.echoes.push(text);
    this.keep();
    this.behind = true; // if the call fails
    await once("_acpmux/set_draft", { sessionId, text });
    this.behind = false;
    if (!this.unsaved || text !== this.text.peek()) return;
    this.unsaved = false;
    this.keep();
  }

  /** The text stays until the daemon has it. Sending the same again, even after a reload, uses the same id. */
  async send(method: "send" | "steer") {
    const [text, attached, key] = [this.text.peek(), this.attachments.peek(), `sent:${this.sessionId}`];
    if (this.sending.peek() || !this.hasPrompt.peek()) return;
    const [earlier, files] = [recall<Unconfirmed | null>(key, null, localStorage), attached.map((each) => each.id)];
    const promptId = earlier?.text === text && String(earlier.files) === String(files) ? earlier.promptId : newId();
    keep(key, { text, files, promptId } satisfies Unconfirmed, localStorage);
    const prompt = [...(text.trim() ? [{ type: "text", text }] : []), ...attached.map((each) => each.block)];
    this.sending.value = true;
    try {
      const accepted = await insist(method, { sessionId: this.sessionId, prompt, promptId });
      if ("why" in accepted && accepted.why) tell(accepted.why);
      keep(key, null, localStorage);
      this.attachments.value = this.attachments.peek().filter((each) => !attached.includes(each));
      this.type(without(text, this.text.peek()));
      void this.save();
    } finally {
      this.sending.value = false;
    }
  }
}

const drafts = new Map<string, Draft>();

export function draftOf(sessionId: string): Draft {
  const draft = drafts.get(sessionId) ?? new Draft(sessionId);
  drafts.set(sessionId, draft);
  return draft;
}

export function guardDrafts() {
  addEventListener("storage", ({ key, newValue }) => {
    if (!key?.startsWith(DRAFT) || !newValue) return;
    drafts.get(key.slice(DRAFT.length))?.followOtherTab(JSON.parse(newValue) as Unsaved);
  });
  // Attachments are too large for the storage.
  addEventListener("beforeunload", (event) => {
    if ([...drafts.values()].some((each) => each.attachments.peek().length)) event.preventDefault();
  });
}
