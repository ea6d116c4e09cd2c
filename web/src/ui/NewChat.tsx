import { useState } from "preact/hooks";
import { byRecency, listedAs, machines } from "../state/chats";
import { closeDialog, dialog } from "../state/dialogs";
import { go, route } from "../state/route";
import { tell } from "../state/toasts";
import { machineName, t } from "../text";
import { insist, newId } from "../wire/daemon";
import { messageOf, Refusal } from "../wire/socket";
import { useRead } from "./read";

const MOST_FOLDERS = 50;

/** Most recent first. */
function foldersOn(machine: string) {
  const there = byRecency.peek().filter((each) => each.session.machine === machine);
  return [...new Set(there.map((each) => each.session.cwd))].slice(0, MOST_FOLDERS);
}

/** A chat whose set-up failed was still made, and its page has the ways on. */
function despiteSetup(error: unknown) {
  if (error instanceof Refusal && error.reason === "setup.failed") return { sessionId: error.sessionId };
  throw error;
}

export function NewChat() {
  const present = listedAs(route.value.chat)?.session;
  const [machine, setMachine] = useState(present?.machine ?? "local");
  const [cwd, setCwd] = useState(present?.cwd ?? foldersOn(machine)[0] ?? "");
  const [chosen, setChosen] = useState("");
  const [worktree, setWorktree] = useState(false);
  const [starting, setStarting] = useState(false);
  const [refusal, setRefusal] = useState<string>();
  const { result, problem } = useRead("agents", { machine });
  const agents = result?.agents ?? [];
  const agent = agents.find((each) => each.name === chosen) ?? agents.find((each) => each.default) ?? agents[0];

  async function start(form: HTMLFormElement) {
    const [given, own] = [new FormData(form), dialog.peek()];
    const typed = (field: string) => (given.get(field) as string | null)?.trim() || null;
    const params = {
      machine,
      agent: agent?.name,
      cwd: cwd.trim(),
      name: typed("name"),
      worktree,
      base: typed("base"),
      branch: typed("branch"),
      sandbox: given.has("sandbox"),
      key: newId(),
    };
    setStarting(true);
    try {
      const chat = await insist("new", params).catch(despiteSetup);
      if (dialog.peek() !== own) return;
      closeDialog();
      go({ chat: chat.sessionId });
    } catch (error) {
      if (dialog.peek() === own) setRefusal(messageOf(error));
      else tell(messageOf(error), true);
      setStarting(false);
    }
  }

  function chooseMachine(name: string) {
    setMachine(name);
    setCwd(foldersOn(name)[0] ?? "");
  }

  const trouble = refusal ?? problem ?? agent?.problem?.message;
  return (
    <form class="form" onSubmit={(event) => (event.preventDefault(), void start(event.currentTarget))}>
      <h2>{t("new.title")}</h2>
      <div class="pair">
        <label>
          {t("new.agent")}
          <select value={agent?.name} onChange={(event) => setChosen(event.currentTarget.value)}>
            {agents.map(({ name, title, ready }) => (
              <option key={name} value={name}>
                {ready ? title : t("new.not_ready", { title })}
              </option>
            ))}
          </select>
        </label>
        <label>
          {t("new.machine")}
          <select value={machine} onChange={(event) => chooseMachine(event.currentTarget.value)}>
            {["local", ...machines.value.map((each) => each.name)].map((name) => (
              <option key={name} value={name}>
                {machineName(name)}
              </option>
            ))}
          </select>
        </label>
      </div>
      <label>
        {t("new.folder")}
        <input
          list="folders"
          required
          spellcheck={false}
          autocapitalize="off"
          placeholder={t("new.folder_hint")}
          value={cwd}
          onInput={(event) => setCwd(event.currentTarget.value)}
        />
      </label>
      <datalist id="folders">
        {foldersOn(machine).map((folder) => (
          <option key={folder} value={folder} />
        ))}
      </datalist>
      <label>
        {t("new.name")}
        <input name="name" spellcheck={false} autocapitalize="off" placeholder={t("new.name_hint")} />
      </label>
      <label class="check">
        <input type="checkbox" checked={worktree} onChange={(event) => setWorktree(event.currentTarget.checked)} />{" "}
        {t("new.worktree")}
      </label>
      {worktree && (
        <div class="pair">
          <label>
            {t("new.base")}
            <input name="base" spellcheck={false} autocapitalize="off" placeholder={t("new.base_hint")} />
          </label>
          <label>
            {t("new.branch")}
            <input name="branch" spellcheck={false} autocapitalize="off" placeholder={t("new.name_hint")} />
          </label>
        </div>
      )}
      <label class="check">
        <input type="checkbox" name="sandbox" /> {t("new.sandbox")}
      </label>
      {trouble && (
        <p class="problem" role="alert">
          {trouble}
        </p>
      )}
      <div class="buttons">
        <button type="button" onClick={closeDialog}>
          {t("cancel")}
        </button>
        <button class="primary" disabled={starting || !agent}>
          {t(starting ? "new.starting" : "new.start")}
        </button>
      </div>
    </form>
  );
}
