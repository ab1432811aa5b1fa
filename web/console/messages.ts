import { byId } from "../common/dom";
import { formatAge, sentenceOf } from "./format";
import { setText } from "./widgets";

/** How long a notice stays, in milliseconds. One that waits is replaced by the outcome. */
const lifetimes = { waiting: undefined, done: 6000, doubt: 15_000, problem: 15_000 };

const view = byId("view", HTMLElement);
const problemLine = byId("problem", HTMLElement);
const notice = byId("notice", HTMLElement);
let noticeLifetime: number | undefined;
let noticeTimer = 0;

/** A notice sits out an outage, so that it can be compared with the figures that come after. */
function restartNoticeTimer(): void {
  clearTimeout(noticeTimer);
  if (noticeLifetime !== undefined && problemLine.textContent === "") noticeTimer = setTimeout(() => notify(""), noticeLifetime);
}

/** Says what is wrong now, and marks the view with its age if it is stale. */
export function showStatus(problem?: unknown, staleFor?: number): void {
  const text = problem === undefined ? "" : sentenceOf(problem);
  if (text !== problemLine.textContent) {
    problemLine.textContent = text;
    restartNoticeTimer();
  }
  const age = staleFor === undefined ? "" : `${formatAge(staleFor)} old`;
  // Apart from the alert, which would be read aloud at every tick.
  setText(byId("age", HTMLElement), age && `These figures are ${age}.`);
  view.style.setProperty("--age", JSON.stringify(age));
  view.classList.toggle("stale", staleFor !== undefined);
  view.classList.toggle("failing", problem !== undefined);
}

/** Says what has come of an action. */
export function notify(text: string, kind: keyof typeof lifetimes = "waiting"): void {
  notice.textContent = text;
  notice.className = kind;
  noticeLifetime = lifetimes[kind];
  restartNoticeTimer();
}
