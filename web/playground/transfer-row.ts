import type { Progress } from "culvert/files";
import { element } from "../common/dom.js";
import { formatBytes } from "../common/format.js";

/** What each button does, by its label. */
type Buttons = Record<string, () => void>;

const render = (buttons: Buttons): Node[] => Object.entries(buttons).map(([label, onclick]) => element("button", { onclick }, label));

/** One file on its way to or from one player, and what became of it. */
export class TransferRow {
  readonly item: HTMLLIElement;
  /** Only a row that is `over` holds nothing that the player could miss. */
  state: "running" | "unsaved" | "over" = "running";
  readonly #bar = element("progress");
  readonly #words = element("span");
  readonly #actions = element("span", { className: "row" });
  #url = "";

  constructor(
    name: string,
    readonly size: number,
    readonly direction: "to" | "from",
    player: string,
  ) {
    const detail = element("span", { className: "quiet" }, ` ${formatBytes(size)} ${direction} `, element("bdi", {}, player));
    this.#bar.ariaLabel = name;
    this.item = element("li", {}, element("span", {}, element("bdi", {}, name), detail), this.#words, this.#bar, this.#actions);
  }

  start(buttons: Buttons): void {
    this.#show("running", ...render(buttons));
  }

  advance({ done, size }: Progress): void {
    this.#bar.value = size === 0 ? 1 : done / size;
  }

  say(words: string, className = "quiet"): void {
    Object.assign(this.#words, { textContent: words, className });
  }

  end(words: string, failed: boolean, buttons: Buttons = {}): void {
    this.#show("over", ...render(buttons));
    this.say(words, failed ? "problem" : "quiet");
  }

  offer(file: File): void {
    // With this type a browser saves the file, and never shows it as a page of this origin.
    this.#url = URL.createObjectURL(new Blob([file], { type: "application/octet-stream" }));
    const discard = element("button", { onclick: () => this.remove() }, "Discard");
    const save = element("a", { href: this.#url, download: file.name }, "Save");
    save.addEventListener("click", () => {
      this.state = "over";
      save.textContent = "Save again";
    });
    this.#show("unsaved", save, discard);
  }

  remove(): void {
    this.state = "over";
    URL.revokeObjectURL(this.#url);
    this.item.remove();
  }

  #show(state: TransferRow["state"], ...actions: Node[]): void {
    this.state = state;
    this.#bar.hidden = state !== "running";
    this.#actions.replaceChildren(...actions);
    this.say("");
  }
}
