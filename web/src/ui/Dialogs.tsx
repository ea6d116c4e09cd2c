import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { choose, closeDialog, dialog, type Dialog } from "../state/dialogs";
import { t } from "../text";
import { moveFocus } from "./keys";
import { NewChat } from "./NewChat";
import { Palette } from "./Palette";
import { Picker } from "./Picker";

const MARGIN = 8;

interface ModalProps {
  title: string;
  at?: { x: number; y: number };
  children: ComponentChildren;
}

/** The browser's own dialog, which holds the focus, closes on Escape and gives the focus back. */
function Modal({ title, at, children }: ModalProps) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const [element, opener] = [ref.current, document.activeElement];
    if (!element) return;
    element.showModal();
    element.querySelector("input")?.select();
    // Selecting a field's text by dragging past the dialog's edge also ends as a click on the backdrop.
    let pressed: EventTarget | null = null;
    element.addEventListener("pointerdown", ({ target }) => (pressed = target));
    element.addEventListener("click", ({ target }) => target === element && pressed === element && closeDialog());
    if (at) {
      element.style.left = `${Math.max(MARGIN, Math.min(at.x, innerWidth - element.offsetWidth - MARGIN))}px`;
      element.style.top = `${Math.max(MARGIN, Math.min(at.y, innerHeight - element.offsetHeight - MARGIN))}px`;
    }
    return () => {
      element.close();
      if (opener instanceof HTMLElement && document.activeElement === document.body) opener.focus();
    };
  }, [at]);
  return (
    <dialog ref={ref} class={at ? "at-pointer" : "centred"} aria-label={title} onCancel={closeDialog}>
      {children}
    </dialog>
  );
}

function Question({ open }: { open: Dialog & { kind: "text" | "confirm" } }) {
  const input = useRef<HTMLInputElement>(null);
  const submit = (event: Event) => {
    event.preventDefault();
    choose(() => open.accept(input.current?.value ?? ""));
  };
  return (
    <form class="form" onSubmit={submit}>
      <h2>{open.title}</h2>
      {open.kind === "text" ? (
        <input ref={input} aria-label={open.title} defaultValue={open.initial} required />
      ) : (
        <p>{open.text}</p>
      )}
      {open.kind === "confirm" && open.quoted !== undefined && <pre class="quoted">{open.quoted}</pre>}
      <div class="buttons">
        <button type="button" onClick={closeDialog}>
          {t("cancel")}
        </button>
        <button class="primary">{open.kind === "text" ? t("save") : open.title}</button>
      </div>
    </form>
  );
}

function Content({ open }: { open: Dialog }) {
  switch (open.kind) {
    case "palette":
      return <Palette />;
    case "new":
      return <NewChat />;
    case "pick":
      return <Picker title={open.title} items={open.items} />;
    case "menu":
      return (
        // eslint-disable-next-line jsx-a11y/interactive-supports-focus -- its items take the focus
        <div role="menu" aria-label={open.title} onKeyDown={(event) => moveFocus(event, "button")}>
          {open.items.map((item) => (
            <button
              key={item.label}
              role="menuitem"
              class={item.danger ? "danger" : ""}
              onClick={() => choose(item.run)}
            >
              {item.label}
            </button>
          ))}
        </div>
      );
    default:
      return <Question open={open} />;
  }
}

export function Dialogs() {
  const open = dialog.value;
  if (!open) return null;
  const title = "title" in open ? open.title : t(open.kind === "new" ? "new.title" : "palette");
  return (
    <Modal key={open} title={title} at={open.kind === "menu" ? open : undefined}>
      <Content open={open} />
    </Modal>
  );
}
