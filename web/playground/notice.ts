import { byId } from "../shared/dom.js";
import { messageOf } from "../shared/format.js";

const notice = byId("notice", HTMLParagraphElement);

/** Shows what went wrong, or with no problem clears it. */
export function notify(problem: unknown = ""): void {
  notice.textContent = messageOf(problem);
}
