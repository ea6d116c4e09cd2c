import {
  ArrowRightLeft,
  Bell,
  Brain,
  ChevronRight,
  Circle,
  CircleCheck,
  CircleDot,
  FilePen,
  FileText,
  Globe,
  LoaderCircle,
  Search,
  ShieldCheck,
  ShieldX,
  SquareTerminal,
  Trash2,
  Wrench,
  type LucideIcon,
} from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { nameOf } from "../state/chats";
import type { Row } from "../state/transcript";
import { moment, t, tOr } from "../text";
import { LineCounts } from "../ui/marks";
import { useRead } from "../ui/read";
import type { Message, PlanRow, PromptRow, RequestRow, ToolRow } from "../wire/table";
import { MailCard } from "./MailCard";
import { Parts } from "./Parts";
import { Images, Markdown, Plain } from "./text";

const TOOLS: Record<string, LucideIcon> = {
  read: FileText,
  edit: FilePen,
  delete: Trash2,
  move: ArrowRightLeft,
  search: Search,
  execute: SquareTerminal,
  think: Brain,
  fetch: Globe,
};
const STEPS = { pending: Circle, in_progress: CircleDot, completed: CircleCheck };

const firstLine = (text: string) => /\S.{0,200}/u.exec(text)?.[0] ?? "";

interface FoldProps {
  icon: LucideIcon;
  title: string;
  after?: ComponentChildren;
  children: ComponentChildren;
}

/** One line, with the rest made only when it is opened. */
function Fold({ icon: Icon, title, after, children }: FoldProps) {
  const [open, setOpen] = useState(false);
  return (
    <details class="folded" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon class={Icon === LoaderCircle ? "spin" : ""} />
        <span class="label">{title}</span>
        {after}
        <ChevronRight class="chevron" />
      </summary>
      {open && <div class="body">{children}</div>}
    </details>
  );
}

function Prompt({ row }: { row: PromptRow }) {
  return (
    <div class="bubble" title={moment(row.at)}>
      <span class={row.sender || row.steered ? "from" : "unseen"}>
        {row.sender ? nameOf(row.sender) : t(row.steered ? "row.steered" : "you")}
      </span>
      <Plain text={row.text} />
      <Images pictures={row.images} />
    </div>
  );
}

function Tool({ row, more }: { row: ToolRow; more: ComponentChildren }) {
  const { status, tool } = row;
  const after = (
    <>
      <LineCounts added={row.added} removed={row.removed} />
      <span class={status === "completed" || status === "in_progress" ? "unseen" : `outcome ${status}`}>
        {t(`tool.${status}`)}
      </span>
    </>
  );
  return (
    <Fold icon={status === "in_progress" ? LoaderCircle : (TOOLS[tool] ?? Wrench)} title={row.title} after={after}>
      {row.parts.length + row.images.length === 0 && <Plain text={row.title} />}
      <Parts parts={row.parts} />
      <Images pictures={row.images} />
      {more}
    </Fold>
  );
}

function Plan({ row: { entries } }: { row: PlanRow }) {
  const done = entries.filter((each) => each.status === "completed").length;
  return (
    <div class="card">
      <header>{t("plan", { done, count: entries.length })}</header>
      <ol>
        {entries.map(({ text, status }, at) => {
          const Icon = STEPS[status];
          return (
            <li key={at} class={status}>
              <Icon role="img" aria-label={t(`tool.${status}`)} /> {text}
            </li>
          );
        })}
      </ol>
    </div>
  );
}

function ClosedRequest({ row, more }: { row: RequestRow; more: ComponentChildren }) {
  const agreed = ["allowed", "allowed_always", "answered"].includes(row.outcome);
  const by = tOr(`request.by_${row.by}`, "");
  const after = <span class="outcome">{`${t(`request.${row.outcome}`)} ${by}`}</span>;
  return (
    <Fold icon={agreed ? ShieldCheck : ShieldX} title={row.title} after={after}>
      <Plain text={row.title} />
      <Parts parts={[...row.parts, ...row.given]} />
      {row.reason && <Plain text={row.reason} />}
      {more}
    </Fold>
  );
}

function Notice({ message, more }: { message: Message; more: ComponentChildren }) {
  return (
    <Fold icon={Bell} title={firstLine(message.body)}>
      <Plain text={message.body} />
      {more}
    </Fold>
  );
}

function Content({ chat, row, more }: { chat: string; row: Row; more: ComponentChildren }) {
  switch (row.kind) {
    case "prompt":
      return (
        <>
          <Prompt row={row} />
          {more}
        </>
      );
    case "reply":
      return (
        <>
          <Markdown text={row.text} />
          {more}
        </>
      );
    case "thought":
      return (
        <Fold
          icon={Brain}
          title={firstLine(row.text).replaceAll("**", "")}
          after={<span class="unseen">{t("row.thought")}</span>}
        >
          <Markdown text={row.text} />
          {more}
        </Fold>
      );
    case "tool":
      return <Tool row={row} more={more} />;
    case "plan":
      return (
        <>
          <Plan row={row} />
          {more}
        </>
      );
    case "image":
      return (
        <>
          <Images pictures={[row.image]} />
          {more}
        </>
      );
    case "request":
      return row.outcome === "open" ? null : <ClosedRequest row={row} more={more} />;
    case "mail":
      if (row.message.kind === "notice") return <Notice message={row.message} more={more} />;
      return (
        <>
          <MailCard
            message={row.message}
            incoming={row.incoming}
            inPlace={row.reply && { ...row.reply, sessionId: chat }}
            canUnsend={row.canUnsend}
          />
          {more}
        </>
      );
    case "note":
      return (
        <>
          <Plain text={row.text} />
          {more}
        </>
      );
    case "end":
      return row.text ? (
        <div class={row.status}>
          <Plain text={row.text} />
          {more}
        </div>
      ) : null;
  }
}

export function RowView({ chat, row, found }: { chat: string; row: Row; found: boolean }) {
  const [wantsAll, setWantsAll] = useState(false);
  const { result, problem } = useRead("row", wantsAll && row.clipped ? { sessionId: chat, id: row.id } : null, row);
  const shown = result?.row ?? row;
  // The same node for the same row, which Preact then skips.
  return useMemo(() => {
    const more = shown.clipped && (
      <button class="quiet show-all" disabled={wantsAll} onClick={() => setWantsAll(true)}>
        {problem ?? t(wantsAll ? "loading" : "row.show_all")}
      </button>
    );
    return (
      <div class={`row ${shown.kind} ${found ? "found" : ""}`}>
        <Content chat={chat} row={shown} more={more} />
      </div>
    );
  }, [chat, shown, found, wantsAll, problem]);
}
