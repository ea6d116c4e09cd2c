import { CircleAlert, CircleCheck, Info, LoaderCircle, X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { run, runById } from "../state/actions";
import { listedAs, moves } from "../state/chats";
import { forget, openSyncedFolder, unopened } from "../state/moves";
import { attempt, dismiss, toasts } from "../state/toasts";
import { labelOf, t } from "../text";
import { call } from "../wire/daemon";
import type { MoveBulletin } from "../wire/table";
import { IconButton } from "./marks";

const ICONS = { moving: LoaderCircle, stopped: CircleAlert, done: CircleCheck, info: Info };

interface ToastProps {
  state: keyof typeof ICONS;
  children: ComponentChildren;
  onRetry?: () => void;
  onDismiss?: () => void;
}

function Toast({ state, children, onRetry, onDismiss }: ToastProps) {
  const Icon = ICONS[state];
  return (
    <div class="toast" data-state={state}>
      <Icon class={state === "moving" ? "spin" : ""} />
      <div class="grow">
        {children}
        {onRetry && <button onClick={onRetry}>{t("retry")}</button>}
      </div>
      {onDismiss && <IconButton icon={X} label={t("dismiss")} onClick={onDismiss} />}
    </div>
  );
}

/** One click selects a `command` whole, for copying. */
function WithCommands({ text }: { text: string }) {
  return (
    <>{text.split(/`(.+?)`(?![^\s.,;:)])/).map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece))}</>
  );
}

function Lines({ lines, label }: { lines: string[]; label: string }) {
  return (
    // eslint-disable-next-line jsx-a11y/no-noninteractive-tabindex -- a long list scrolls
    <ul tabIndex={0} aria-label={label}>
      {lines.map((line) => (
        <li key={line}>
          <WithCommands text={line} />
        </li>
      ))}
    </ul>
  );
}

function MoveToast({ bulletin }: { bulletin: MoveBulletin }) {
  const { sessionId: chat, name, machine, state, retry, wayOut, details, removed, restore, undo, notes } = bulletin;
  const counted = t(wayOut ? "move.paths" : "move.details", { count: details.length });
  return (
    <Toast
      state={state}
      onRetry={retry ? () => attempt(run(chat, retry)) : undefined}
      onDismiss={state === "moving" ? undefined : () => attempt(call("move_dismiss", { chat }))}
    >
      <strong>{t(`${machine === "local" ? "bring_back" : "move"}.${state}`, { name, machine })}</strong>
      {state !== "done" && (
        <p aria-live={state === "moving" ? "off" : undefined}>
          <WithCommands text={bulletin.text} />
        </p>
      )}
      {bulletin.total > 0 && state === "moving" && (
        <progress aria-label={bulletin.text} value={bulletin.done} max={bulletin.total} />
      )}
      {listedAs(chat)?.actions.includes("call_off") && (
        <button onClick={() => runById(chat, "call_off")}>{t("action.call_off")}</button>
      )}
      {wayOut && (
        <button class="primary" onClick={() => attempt(run(chat, wayOut))}>
          {labelOf(wayOut.label)}
        </button>
      )}
      {removed.length > 0 && (
        <div class="removals">
          <strong>{t("move.removed", { count: removed.length })}</strong>
          <Lines lines={removed} label={t("move.removed", { count: removed.length })} />
          {restore && <button onClick={() => attempt(run(chat, restore))}>{labelOf(restore.label)}</button>}
          {undo && (
            <div>
              {t("move.undo")} <code>{undo}</code>
            </div>
          )}
        </div>
      )}
      {notes.map((note) => (
        <div key={note} class="next">
          <WithCommands text={note} />
        </div>
      ))}
      {details.length > 0 && (
        <details open={state === "stopped"}>
          <summary>{counted}</summary>
          <Lines lines={details} label={counted} />
        </details>
      )}
    </Toast>
  );
}

export function Toasts() {
  return (
    <div
      class="toasts"
      role="region"
      tabIndex={moves.value.length ? 0 : undefined}
      aria-label={t("toasts")}
      aria-live="polite"
    >
      {moves.value.map((bulletin) => (
        <MoveToast key={bulletin.sessionId} bulletin={bulletin} />
      ))}
      {unopened.value.map(({ bulletin, why }) => (
        <Toast
          key={bulletin.id}
          state="stopped"
          onRetry={() => void openSyncedFolder(bulletin)}
          onDismiss={() => forget(bulletin.sessionId)}
        >
          <strong>{t("move.no_terminal", { name: bulletin.name })}</strong>
          <p>{why}</p>
        </Toast>
      ))}
      {toasts.value.map((toast) => (
        <Toast key={toast} state={toast.failed ? "stopped" : "info"} onDismiss={() => dismiss(toast)}>
          {toast.text}
        </Toast>
      ))}
    </div>
  );
}
