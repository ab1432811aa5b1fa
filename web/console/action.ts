import { byId, element } from "../common/dom";
import { notify, setProblem } from "./messages";

export interface Action {
  verb: string;
  subject: string;
  /** With a warning, the operator is asked first. */
  warning?: string;
  run: () => Promise<unknown>;
  done: string;
}

export function actionButton(action: Action, label = action.verb): HTMLButtonElement {
  const onclick = () => void perform(action);
  return element("button", { type: "button", ariaLabel: `${action.verb} ${action.subject}`, onclick }, label);
}

async function perform(action: Action): Promise<void> {
  if (action.warning !== undefined && !(await confirmed(action, action.warning))) return;
  try {
    await action.run();
    setProblem("action");
    notify(action.done);
  } catch (error) {
    setProblem("action", error);
  }
}

function confirmed({ verb, subject }: Action, warning: string): Promise<boolean> {
  const dialog = byId("confirm", HTMLDialogElement);
  const yes = byId("confirm-yes", HTMLButtonElement);
  byId("confirm-title", HTMLElement).replaceChildren(`${verb} `, element("bdi", {}, subject), "?");
  byId("confirm-text", HTMLElement).textContent = warning;
  byId("confirm-no", HTMLButtonElement).onclick = () => dialog.close();
  yes.textContent = verb;
  yes.onclick = () => dialog.close("yes");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
