import { byId } from "../common/dom.js";
import { messageOf } from "../common/format.js";

const notice = byId("notice", HTMLParagraphElement);

/** Shows what went wrong, or with no problem clears it. */
export function notify(problem: unknown = ""): void {
  notice.textContent = messageOf(problem);
}
