import type { Pipe, PipeEvent, PipeMessage } from "culvert";
import { byId, element } from "../common/dom.js";
import { ChatLog } from "./chat-log.js";
import { explain } from "./problem.js";

/** What may be typed, in characters, and what is shown of another program's line, in bytes. */
const [maxLineLength, maxLineSize] = [2000, 8000];
const news: Partial<Record<PipeEvent["type"], string>> = {
  joined: "joined", left: "left", away: "is away", back: "is back", gap: "may have said more, which was lost",
};

/** Lines of text, reliably. `culvert pipe` speaks the same. */
export class Chat {
  readonly #pipe: Pipe;
  readonly #log: ChatLog;
  /** For each line on its way, the players who have left since it was typed. */
  readonly #pending = new Set<Set<string>>();

  constructor(pipe: Pipe, signal: AbortSignal) {
    this.#pipe = pipe;
    this.#log = new ChatLog(signal);
    const input = byId("line", HTMLInputElement);
    const checkLength = (): boolean => {
      const { length } = Array.from(input.value);
      const fits = length <= maxLineLength;
      byId("too-long", HTMLParagraphElement).textContent = fits
        ? ""
        : `This line has ${length} characters, and the most is ${maxLineLength}. Shorten it, or send it as a file.`;
      return fits;
    };
    const submit = (event: SubmitEvent): void => {
      event.preventDefault();
      if (!checkLength()) return;
      if (input.value.trim() !== "") void this.#say(input.value);
      input.value = "";
    };
    input.addEventListener("input", checkLength, { signal });
    byId("say", HTMLFormElement).addEventListener("submit", submit, { signal });
    input.focus();
  }

  /** Whether a line is on its way, or was when the pipe closed. */
  get undelivered(): boolean {
    return this.#pending.size > 0;
  }

  handle(event: PipeEvent): void {
    if (event.type === "left") for (const leavers of this.#pending) leavers.add(event.from);
    if (event.type === "message") this.#hear(event);
    else if (event.type === "rejoined") this.#announce("Reconnected.");
    else if ("from" in event && news[event.type]) this.#announce(element("bdi", {}, event.from), ` ${news[event.type] ?? ""}`);
  }

  #hear({ from, data }: PipeMessage): void {
    const line = lineOf(from, new TextDecoder().decode(data.subarray(0, maxLineSize)));
    if (data.length > maxLineSize) line.append(element("small", { className: "quiet" }, " The rest is too long to show."));
    this.#log.add(line);
  }

  #announce(...content: (Node | string)[]): void {
    this.#log.add(element("p", { className: "quiet" }, ...content));
  }

  async #say(text: string): Promise<void> {
    const [line, mark] = [lineOf(this.#pipe.self.player, text), element("small", {}, " Sending…")];
    line.className = "quiet pending";
    line.append(mark);
    this.#log.showEnd();
    this.#log.add(line);
    const failure = await this.#deliver(text);
    this.#log.change(() => {
      line.className = "";
      mark.replaceWith(failure && element("small", { className: "problem" }, ` ${failure}`));
    });
  }

  /** Resolves with what went wrong, or with nothing once everybody has the line. */
  async #deliver(text: string): Promise<string> {
    const leavers = new Set<string>();
    this.#pending.add(leavers);
    let failure: string;
    try {
      await this.#pipe.send(text);
      await this.#pipe.flush();
      // A flush does not wait for those who leave, as all do when the server restarts. Their events may be just behind it.
      await new Promise((resolve) => setTimeout(resolve));
      failure = leavers.size > 0 ? `It may not have reached ${[...leavers].join(", ")}.` : "";
    } catch (error) {
      failure = explain(error, { messages_lost: "It may not have reached everyone." });
      if (this.#pipe.error) return failure;
    }
    this.#pending.delete(leavers);
    return failure;
  }
}

function lineOf(player: string, text: string): HTMLParagraphElement {
  return element("p", {}, element("b", {}, element("bdi", {}, player)), " ", element("bdi", {}, text));
}
