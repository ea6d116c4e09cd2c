import { ChevronLeft, Ellipsis, FileDiff, Mail, Maximize2, SquareTerminal, X } from "lucide-preact";
import { openMenu, runById } from "../state/actions";
import { needy, now } from "../state/chats";
import { closeSide, go, route } from "../state/route";
import { hidden, hideTerminals, tabs } from "../state/terminals";
import { age, t } from "../text";
import { IconButton, MachineBadge, StatusMark } from "../ui/marks";
import { isScoped } from "../wire/sign-in";
import type { Chat, ListedChat } from "../wire/table";

const SILENT_SECONDS = 60;

function statusOf({ status, activeAt }: Chat) {
  const isSilent = status === "running" && now.value - activeAt >= SILENT_SECONDS;
  return isSilent ? t("status.silent", { time: age(activeAt, now.value) }) : t(`status.${status}`);
}

function Tools({ listed: { session, actions } }: { listed: ListedChat }) {
  const [chat, { panel }] = [session.sessionId, route.value];
  const toggle = (name: string) => go({ chat, panel: panel === name ? undefined : name });
  const hasTerminal = tabs.value.some((tab) => tab.chat === chat) && !hidden.value.includes(chat);
  return (
    <>
      {!isScoped() && (
        <IconButton icon={Mail} label={t("mail")} pressed={panel === "mail"} onClick={() => toggle("mail")} />
      )}
      {actions.includes("diff") && (
        <IconButton
          icon={FileDiff}
          class="wide-only"
          label={t("changes")}
          pressed={panel === "changes"}
          onClick={() => toggle("changes")}
        />
      )}
      {actions.includes("shell") && (
        <IconButton
          icon={SquareTerminal}
          class="wide-only"
          label={t("terminal")}
          pressed={hasTerminal}
          onClick={() => (hasTerminal ? hideTerminals(chat) : runById(chat, "shell"))}
        />
      )}
    </>
  );
}

/** On a phone the sidebar is out of sight, so this says how many other chats need the person. */
function Back({ chat }: { chat: string }) {
  const count = needy.value.filter((each) => each.session.sessionId !== chat).length;
  return (
    <button
      class="icon narrow-only back"
      aria-label={t(count ? "chat.back_needs" : "chat.back", { count })}
      onClick={() => go({})}
    >
      <ChevronLeft />
      {count > 0 && <span class="count">{count}</span>}
    </button>
  );
}

export function Header({ listed, beside }: { listed: ListedChat; beside: boolean }) {
  const { sessionId: chat, name, title, machine, status, agent, sandboxed } = listed.session;
  const folder = listed.session.workingIn ?? listed.session.cwd;
  const Heading = beside ? "h2" : "h1";
  return (
    <header class="head">
      {!beside && <Back chat={chat} />}
      <div class="grow">
        <div class="line">
          <Heading>{name}</Heading>
          <MachineBadge machine={machine} />
          <span class="title">{title}</span>
        </div>
        <div class="facts">
          <span class="status" data-status={status}>
            <span aria-hidden="true">
              <StatusMark status={status} />
            </span>
            {statusOf(listed.session)}
          </span>
          <span>{agent}</span>
          {sandboxed && <span>{t("chat.sandboxed")}</span>}
          <span class="folder" title={folder}>
            <bdi>{folder}</bdi>
          </span>
        </div>
      </div>
      {beside ? (
        <IconButton icon={Maximize2} label={t("chat.open")} onClick={() => go({ chat })} />
      ) : (
        <Tools listed={listed} />
      )}
      <IconButton icon={Ellipsis} menu label={t("chat.menu")} onClick={(event) => openMenu(chat, event)} />
      {beside && <IconButton icon={X} label={t("close")} onClick={closeSide} />}
    </header>
  );
}
