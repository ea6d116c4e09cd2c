// What is true of a chat as a whole, each with the action that changes it.

import {
  AlarmClock,
  ArrowRightLeft,
  BellOff,
  Bot,
  Brain,
  CircleAlert,
  Hammer,
  Hand,
  MailWarning,
  ShieldQuestion,
  Unplug,
  type LucideIcon,
} from "lucide-preact";
import type { ComponentChildren } from "preact";
import { runById } from "../state/actions";
import { machines, nameOf } from "../state/chats";
import { go } from "../state/route";
import { t } from "../text";
import { isScoped } from "../wire/sign-in";
import type { ListedChat } from "../wire/table";

const names = new Intl.ListFormat(document.documentElement.lang);

interface BannerProps {
  icon: LucideIcon;
  text: string;
  tone?: "warn" | "bad";
  children?: ComponentChildren;
}

function Banner({ icon: Icon, text, tone, children }: BannerProps) {
  return (
    <div class="banner" data-tone={tone}>
      <Icon />
      <span class="grow">{text}</span>
      {children}
    </div>
  );
}

export function Banners({ listed: { session, actions } }: { listed: ListedChat }) {
  const { sessionId: chat, status, machine, held, error, managers = [], heldMail = 0, heldFrom = [] } = session;
  const offer = (id: "resume" | "take_over" | "hand_back" | "folder" | "set_up" | "skip_setup" | "trust") =>
    actions.includes(id) && <button onClick={() => runById(chat, id)}>{t(`action.${id}`)}</button>;
  const showMail = heldMail > 0 && !isScoped() && (
    <button class="quiet" onClick={() => go({ chat, panel: "mail" })}>
      {t("mail.show")}
    </button>
  );
  const outage = machines.value.find((each) => each.name === machine)?.error?.message;
  const managing = { names: names.format(managers.map(nameOf)), count: managers.length };
  return (
    <div class="banners" role="status">
      {session.transferredTo && (
        <Banner icon={ArrowRightLeft} tone="warn" text={t("chat.transferred", { machine: session.transferredTo })} />
      )}
      {status === "unreachable" && (
        <Banner icon={Unplug} tone="warn" text={outage ?? t("machine.unreachable", { machine })} />
      )}
      {status === "failed" && (
        <Banner icon={CircleAlert} tone="bad" text={error?.message ?? t("status.failed")}>
          {error?.reason === "folder.missing" && offer("folder")}
          {offer("set_up")}
          {offer("skip_setup")}
          {offer("resume")}
        </Banner>
      )}
      {session.settingUp && (
        <Banner icon={Hammer} text={t("chat.setting_up")}>
          {offer("skip_setup")}
        </Banner>
      )}
      {session.untrustedFile && (
        <Banner icon={ShieldQuestion} tone="warn" text={t("chat.untrusted")}>
          {offer("trust")}
        </Banner>
      )}
      {held && (
        <Banner icon={Hand} tone="warn" text={t("hold.held", { count: heldMail })}>
          {showMail}
          {offer("hand_back")}
        </Banner>
      )}
      {!held && managers.length > 0 && (
        <Banner icon={Bot} text={t("hold.managed", managing)}>
          {offer("take_over")}
        </Banner>
      )}
      {heldFrom.length > 0 && (
        <Banner icon={MailWarning} tone="warn" text={t("hold.guard", { names: names.format(heldFrom.map(nameOf)) })}>
          {showMail}
          {offer("resume")}
        </Banner>
      )}
      {status === "idle" && session.awake && (
        <Banner icon={AlarmClock} text={t("chat.awake", { reasons: names.format(session.awake) })} />
      )}
      {session.alertError && !isScoped() && (
        <Banner icon={BellOff} tone="warn" text={t("chat.alert_failed", { error: session.alertError })} />
      )}
      {session.memory === "transcript" && <Banner icon={Brain} text={t("chat.from_transcript")} />}
    </div>
  );
}
