// An open permission request, or a question with its form.

import { MessageCircleQuestionMark, ShieldAlert } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { webAddress } from "../markup";
import { askText } from "../state/dialogs";
import { keep, recall } from "../state/stored";
import { tell } from "../state/toasts";
import { t } from "../text";
import { focusPrompt, isTouch, summoned } from "../ui/keys";
import { useRead } from "../ui/read";
import { type Answer, callFor, canChoose } from "../wire/choices";
import { call, request } from "../wire/daemon";
import { messageOf, Refusal } from "../wire/socket";
import type { Decision, Field, RequestRow } from "../wire/table";
import { Parts } from "./Parts";

type Content = Record<string, Field["default"]>;

/** So that a second click, meant for the card before, does not answer this one. */
const ARMING_MS = 400;

function Input({ field, wrong }: { field: Field; wrong: boolean }) {
  const { name, kind, label, description, required } = field;
  const hint = description && <small>{description}</small>;
  if (kind === "boolean") {
    return (
      <label class="check">
        <input type="checkbox" name={name} defaultChecked={field.default === true} /> {label} {hint}
      </label>
    );
  }
  if (kind === "text" || kind === "number") {
    return (
      <label>
        {label} {hint}
        <input
          name={name}
          inputMode={kind === "number" ? "decimal" : undefined}
          required={required}
          aria-invalid={wrong}
          defaultValue={String(field.default ?? "")}
        />
      </label>
    );
  }
  return (
    <fieldset>
      <legend>
        {label} {hint}
      </legend>
      {field.choices.map(({ value, label }) => (
        <label key={value} class="check">
          <input
            type={kind === "one" ? "radio" : "checkbox"}
            name={name}
            value={value}
            required={required && kind === "one"}
            defaultChecked={[field.default].flat().includes(value)}
          />{" "}
          {label}
        </label>
      ))}
    </fieldset>
  );
}

function contentOf(fields: Field[], form: HTMLFormElement) {
  const given = new FormData(form);
  const values = fields.map(({ name, kind }) => {
    const value = kind === "boolean" ? given.has(name) : kind === "many" ? given.getAll(name) : given.get(name) || null;
    return [name, value] as const;
  });
  return Object.fromEntries(values.filter(([, value]) => value !== null)) as Content;
}

export function OpenRequest({ chat, row: told }: { chat: string; row: RequestRow }) {
  // A clipped request cannot be allowed, so all of it is loaded.
  const { result, problem } = useRead("row", told.clipped ? { sessionId: chat, id: told.id } : null);
  const row = result?.row.kind === "request" ? result.row : told;
  // A half-filled form outlasts a look at another chat, and a reload.
  const filling = `answer:${chat}:${told.id}`;
  const [filled] = useState(() => recall<Content | null>(filling, null));
  const [armed, setArmed] = useState(false);
  const [refusal, setRefusal] = useState<unknown>();
  useEffect(() => void setTimeout(() => setArmed(true), ARMING_MS), []);
  const [body, isSummoned] = [useRef<HTMLDivElement>(null), summoned.value === chat];
  useEffect(() => {
    if (summoned.peek() !== chat) return; // an earlier card has taken it
    summoned.value = null;
    body.current?.focus();
  }, [body, chat, isSummoned]);

  function send(method: string, params: Record<string, unknown>) {
    setArmed(false);
    if (!isTouch()) focusPrompt(chat); // or it would be lost with this card
    request(method, params).then(
      (decision) => {
        keep(filling, null);
        const { advice } = decision as Decision;
        if (advice) tell(advice);
      },
      (error) => (setRefusal(error), setArmed(true)),
    );
  }

  function decide(answer: Answer, form: HTMLFormElement | null, more: Record<string, unknown> = {}) {
    const { method, params } = callFor(answer, chat, row.requestId);
    const content = answer.kind === "submit" && form ? { content: contentOf(row.fields, form) } : {};
    send(method, { ...params, ...content, ...more });
  }

  /** The person edits each proposed pattern. If there is none, the answer is sent as it is. */
  async function allowAlways(answer: Answer) {
    const { patterns, scope } = await call("rule_propose", { chat, requestId: row.requestId });
    if (!patterns.length) return decide(answer, null);
    const rules = [];
    for (const proposed of patterns) {
      const pattern = await askText(t("request.always_pattern", { scope }), proposed);
      if (pattern === null) return;
      rules.push(pattern);
    }
    send("_acpmux/allow", { sessionId: chat, requestId: row.requestId, rules });
  }

  async function denyWithReason(answer: Answer) {
    const message = await askText(t("request.reason"), "");
    if (message !== null) decide(answer, null, { message });
  }

  function choose(answer: Answer) {
    if (answer.kind === "allow_always") allowAlways(answer).catch(setRefusal);
    else decide(answer, null);
  }

  function onSubmit(event: Event) {
    event.preventDefault();
    const submit = row.answers.find((each) => each.kind === "submit");
    if (submit && canChoose(submit, row.clipped)) decide(submit, event.currentTarget as HTMLFormElement);
  }

  const Icon = row.asks === "permission" ? ShieldAlert : MessageCircleQuestionMark;
  const denial = row.answers.find((answer) => answer.kind.startsWith("reject"));
  const trouble = refusal ? messageOf(refusal) : problem;
  const repeatsCommand = row.parts.some((part) => part.kind === "command" && part.text === row.title);
  return (
    <form
      class="request-card"
      aria-label={t(`request.${row.asks}`)}
      onSubmit={onSubmit}
      onInput={(event) => keep(filling, contentOf(row.fields, event.currentTarget))}
    >
      <div class="body" ref={body} role="region" tabIndex={0} aria-label={t("request.details")}>
        <header>
          <Icon /> <strong>{repeatsCommand ? t("request.run") : row.title}</strong>
        </header>
        <Parts parts={row.parts} />
        {row.url && (
          <a class="plain" href={webAddress(row.url)} target="_blank" rel="noopener noreferrer">
            {row.url}
          </a>
        )}
        {row.fields.map((field) => (
          <Input
            key={field.name}
            field={filled ? { ...field, default: filled[field.name] ?? null } : field}
            wrong={refusal instanceof Refusal && refusal.field === field.name}
          />
        ))}
      </div>
      {trouble && (
        <p class="problem" role="alert">
          {trouble}
        </p>
      )}
      <div class="buttons">
        {row.answers.map((answer, at) => {
          const own = t(`answer.${answer.kind}`);
          return (
            <button
              key={at}
              type={answer.kind === "submit" ? "submit" : "button"}
              class={answer.kind === "allow_once" || answer.kind === "submit" ? "primary" : ""}
              disabled={!armed || !canChoose(answer, row.clipped)}
              onClick={answer.kind === "submit" ? undefined : () => choose(answer)}
            >
              {own}
              {row.asks === "permission" && answer.name.toLowerCase() !== own.toLowerCase() && (
                <small>{answer.name}</small>
              )}
            </button>
          );
        })}
        {denial && (
          <button type="button" disabled={!armed} onClick={() => void denyWithReason(denial)}>
            {t("answer.with_reason")}
          </button>
        )}
      </div>
    </form>
  );
}
