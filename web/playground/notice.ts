import { byId } from "../common/dom.js";
import { explain } from "./problem.js";

const notice = byId("notice", HTMLParagraphElement);

byId("dismiss", HTMLButtonElement).addEventListener("click", () => notify());

/** Shows a sentence or a failure, or with neither clears the notice. */
export function notify(problem: unknown = ""): void {
  notice.textContent = typeof problem === "string" ? problem : explain(problem);
}

/** Takes down a sentence that is no longer true, and leaves any other. */
export function withdraw(sentence: string): void {
  if (notice.textContent === sentence) notify();
}
