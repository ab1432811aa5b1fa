import { byId } from "../common/dom.js";

const maxLines = 500;
/** How near the end, in pixels, a reader counts as being at it. */
const endMargin = 8;

/** The chat's lines. It follows new ones, unless the reader has scrolled back. */
export class ChatLog {
  readonly #lines = byId("lines", HTMLDivElement);
  readonly #newer = byId("newer", HTMLButtonElement);
  /** Whether the reader was at the end before this frame's changes. Undefined when there have been none. */
  #following: boolean | undefined;

  constructor(signal: AbortSignal) {
    this.#lines.replaceChildren();
    this.#newer.hidden = true;
    this.#lines.addEventListener("scroll", () => (this.#newer.hidden ||= this.#atEnd), { signal });
    this.#newer.addEventListener("click", () => this.showEnd(), { signal });
  }

  add(line: HTMLElement): void {
    this.change(() => {
      this.#lines.append(line);
      if (this.#lines.childElementCount > maxLines) this.#lines.firstElementChild?.remove();
    });
    if (!this.#following) this.#newer.hidden = false;
  }

  /** Makes a change that may alter the lines' height. */
  change(make: () => void): void {
    // Measuring and scrolling lay the page out, which a burst of lines must not do for each.
    if (this.#following === undefined) {
      this.#following = this.#atEnd;
      requestAnimationFrame(() => {
        if (this.#following) this.showEnd();
        this.#following = undefined;
      });
    }
    make();
  }

  showEnd(): void {
    this.#lines.scrollTop = this.#lines.scrollHeight;
    this.#newer.hidden = true;
  }

  get #atEnd(): boolean {
    const { scrollHeight, scrollTop, clientHeight } = this.#lines;
    return scrollHeight - scrollTop - clientHeight < endMargin;
  }
}
