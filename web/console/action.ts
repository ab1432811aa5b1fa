import { byId, element } from "../common/dom";
import { type Api, Refusal } from "./api";
import { sentenceOf } from "./format";
import { notify } from "./messages";

export interface Action {
  verb: string;
  subject: string;
  /** Where the subject is, if its name alone does not single it out. */
  place?: string;
  /** With a warning, the operator is asked first. */
  warning?: string;
  /** Returns what to say of a success. */
  run: () => Promise<string>;
}

const dialog = byId("confirm", HTMLDialogElement);

export function actionButton(api: Api, action: Action, label = action.verb): HTMLButtonElement {
  const onclick = () => void perform(action, api.signal);
  return element("button", { type: "button", ariaLabel: `${action.verb} ${action.subject}`, onclick }, label);
}

class NotSent extends Error {}

/** The broker answers alike whether or not there was anything to remove, so an action that removes looks first. */
export function lookFirst<Found>(look: Promise<Found>): Promise<Found> {
  return look.catch((cause: unknown) => {
    throw new NotSent("the look failed", { cause });
  });
}

export function cancelConfirmation(): void {
  dialog.close();
}

async function perform(action: Action, session: AbortSignal): Promise<void> {
  if (action.warning !== undefined && !(await confirmed(action, action.warning))) return;
  const name = `“${action.verb} ${action.subject}”`;
  notify(`${name} is waiting for an answer…`);
  const outcome = await action.run().then((text): Outcome => [text, "done"], (error: unknown) => failure(name, error));
  if (!session.aborted) notify(...outcome);
}

type Outcome = Parameters<typeof notify>;

/** Only a refusal of the request itself shows that nothing will happen. After any other failure the order may be stored. */
function failure(name: string, error: unknown): Outcome {
  if (error instanceof NotSent) return [`${name} was not sent: its target could not be looked up.`, "problem"];
  if (error instanceof Refusal && error.code === "unconfirmed") return [`${name} is not confirmed. ${sentenceOf(error)}`, "doubt"];
  if (error instanceof Refusal && error.status < 500) return [`${name} was refused. ${sentenceOf(error)}`, "problem"];
  const cause = error instanceof Refusal && error.code !== "" ? ` The broker said: ${error.message}.` : "";
  return [`${name} was not confirmed, but may still take effect.${cause}`, "doubt"];
}

function confirmed({ verb, subject, place }: Action, warning: string): Promise<boolean> {
  const yes = byId("confirm-yes", HTMLButtonElement);
  byId("confirm-title", HTMLElement).replaceChildren(`${verb} `, element("bdi", {}, subject), "?");
  byId("confirm-place", HTMLElement).textContent = place ?? "";
  byId("confirm-text", HTMLElement).textContent = warning;
  byId("confirm-no", HTMLButtonElement).onclick = cancelConfirmation;
  yes.textContent = verb;
  yes.onclick = () => dialog.close("yes");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
