import { ArrowDown, ArrowUp, Pencil, X } from "lucide-preact";
import { runById } from "../state/actions";
import { nameOf } from "../state/chats";
import { draftOf } from "../state/draft";
import { attempt, tell } from "../state/toasts";
import { t } from "../text";
import { focusPrompt } from "../ui/keys";
import { IconButton } from "../ui/marks";
import { call } from "../wire/daemon";
import { isScoped } from "../wire/sign-in";
import { reasonOf } from "../wire/socket";
import type { Page } from "../wire/table";

/** The page's copy may be cut short, so the whole is read first. */
async function takeBack(sessionId: string, promptId: string) {
  const whole = (await call("queue", { sessionId })).queue.find((each) => each.promptId === promptId);
  // An attachment could not be put back into the composer.
  if (whole?.hasAttachment) throw new Error(t("queue.has_attachment"));
  if (whole && whole.hasAttachment === undefined) throw new Error(t("queue.may_have_attachment"));
  await call("queue_remove", { sessionId, promptId }).catch((error: unknown) => {
    if (!reasonOf(error).endsWith("disconnected")) throw error;
    tell(t("queue.maybe_taken"), true); // and if it was, this page has the only copy
  });
  const draft = draftOf(sessionId);
  draft.type([draft.text.peek(), whole?.prompt].filter(Boolean).join("\n\n"));
  focusPrompt(sessionId);
}

export function Queue({ sessionId, page: { queue, paused } }: { sessionId: string; page: Page }) {
  if (!queue.length) return null;

  // Mail waits in the same queue, unlisted here, so a place is found by the neighbour's id.
  async function swap(promptId: string, neighbour: number) {
    const all = (await call("queue", { sessionId })).queue;
    const position = all.findIndex((each) => each.promptId === queue[neighbour]?.promptId) + 1;
    if (position) await call("queue_move", { sessionId, promptId, position });
  }

  return (
    <section class="queue" aria-label={t("queue")}>
      <header>
        <span class="grow">{t(paused ? "queue.paused" : "queue.count", { count: queue.length })}</span>
        {paused && !isScoped() && <button onClick={() => runById(sessionId, "resume")}>{t("action.resume")}</button>}
      </header>
      <ol>
        {queue.map(({ promptId, prompt, sender }, at) => (
          <li key={promptId}>
            {sender && <span class="badge">{nameOf(sender)}</span>}
            <span class="grow" title={prompt}>
              {prompt}
            </span>
            <IconButton
              icon={ArrowUp}
              label={t("queue.up")}
              disabled={!at}
              onClick={() => attempt(swap(promptId, at - 1))}
            />
            <IconButton
              icon={ArrowDown}
              class="wide-only"
              label={t("queue.down")}
              disabled={at === queue.length - 1}
              onClick={() => attempt(swap(promptId, at + 1))}
            />
            <IconButton icon={Pencil} label={t("queue.edit")} onClick={() => attempt(takeBack(sessionId, promptId))} />
            <IconButton
              icon={X}
              label={t("queue.remove")}
              onClick={() => attempt(call("queue_remove", { sessionId, promptId }))}
            />
          </li>
        ))}
      </ol>
    </section>
  );
}
