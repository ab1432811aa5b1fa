import { byId } from "../common/dom";
import { sentenceOf } from "./format";
import { setText } from "./widgets";

const noticeLifetime = 6000;
const problems = new Map<string, string>();
let noticeTimer = 0;

/** Shows what is wrong with one source, until it is called for that source with no error. */
export function setProblem(source: "fleet" | "view" | "action", error?: unknown): void {
  if (error === undefined) problems.delete(source);
  else problems.set(source, sentenceOf(error));
  setText(byId("problem", HTMLElement), [...new Set(problems.values())].join(" "));
}

export function notify(text: string): void {
  const notice = byId("notice", HTMLElement);
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), noticeLifetime);
}
