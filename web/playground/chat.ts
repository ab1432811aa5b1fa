import type { Pipe, PipeEvent } from "culvert";
import { byId, element } from "../common/dom.js";
import { notify } from "./notice.js";

const maxLines = 500;
const maxLineSize = 8000;
const news: Partial<Record<PipeEvent["type"], string>> = {
  joined: "joined", left: "left", away: "is away", back: "is back", gap: "may have said more, which was lost",
};

/** Lines of text, reliably. `culvert pipe` speaks the same. */
export class Chat {
  readonly #lines = byId("lines", HTMLDivElement);
  #scrolling = 0;

  constructor(pipe: Pipe, signal: AbortSignal) {
    const input = byId("line", HTMLInputElement);
    const say = (event: SubmitEvent): void => {
      event.preventDefault();
      const text = input.value;
      if (text === "") return;
      input.value = "";
      pipe.send(text).then(() => this.#said(pipe.self.player, text), notify);
    };
    byId("say", HTMLFormElement).addEventListener("submit", say, { signal });
    this.#lines.replaceChildren();
    input.focus();
  }

  handle(event: PipeEvent): void {
    if (event.type === "message") this.#said(event.from, new TextDecoder().decode(event.data.subarray(0, maxLineSize)));
    else if (event.type === "rejoined") this.#add("quiet", "Reconnected.");
    else if ("from" in event && news[event.type]) this.#add("quiet", element("bdi", {}, event.from), ` ${news[event.type] ?? ""}`);
  }

  #said(player: string, text: string): void {
    this.#add("", element("b", {}, element("bdi", {}, player)), " ", element("bdi", {}, text));
  }

  #add(className: string, ...content: (Node | string)[]): void {
    this.#lines.append(element("p", { className }, ...content));
    if (this.#lines.childElementCount > maxLines) this.#lines.firstElementChild?.remove();
    // Scrolling lays the page out, which a burst of lines must not do for each.
    cancelAnimationFrame(this.#scrolling);
    this.#scrolling = requestAnimationFrame(() => (this.#lines.scrollTop = this.#lines.scrollHeight));
  }
}
