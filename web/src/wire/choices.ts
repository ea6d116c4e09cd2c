// What choosing an answer to a request does. The rules are those of src/acpmux/wire/display/choices.py, and the two types
// that are generated from it accept only its values.

import type { AnswerKinds, PassedOn, RequestRow } from "./table";

export type Answer = RequestRow["answers"][number];

const KINDS: AnswerKinds = {
  allow_once: { verb: "allow", agrees: true },
  allow_always: { verb: "allow", agrees: true },
  submit: { verb: "answer", agrees: true },
  reject_once: { verb: "deny", agrees: false },
  reject_always: { verb: "deny", agrees: false },
  decline: { verb: "deny", agrees: false },
};
const PASSED_ON: PassedOn = ["optionId", "always"];

/** Nobody can agree to a request of which they were shown only a part. They can always refuse it. */
export const canChoose = (answer: Answer, clipped: boolean) => !(clipped && KINDS[answer.kind].agrees);

/** A row may come from another machine, so it chooses neither the method nor the chat. */
export function callFor(answer: Answer, sessionId: string, requestId: string) {
  const passed = Object.fromEntries(PASSED_ON.map((name) => [name, answer.params[name]]));
  return { method: `_acpmux/${KINDS[answer.kind].verb}`, params: { sessionId, requestId, ...passed } };
}
