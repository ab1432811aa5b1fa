import { element } from "../common/dom";
import { setText } from "./widgets";

/** Steps through pages that are each known by a cursor. */
export class Pager<Cursor> {
  readonly node: HTMLElement;
  readonly #trail: Cursor[] = [];
  #next: Cursor | undefined;
  readonly #back = element("button", { type: "button" }, "Previous");
  readonly #forth = element("button", { type: "button" }, "Next");
  readonly #place = element("span", { className: "quiet" });

  constructor(readonly first: Cursor, onTurn: () => void) {
    this.node = element("div", { className: "row pager", hidden: true }, this.#back, this.#place, this.#forth);
    const turn = () => {
      this.#next = undefined;
      onTurn();
    };
    this.#back.onclick = () => {
      if (this.#trail.pop() !== undefined) turn();
    };
    this.#forth.onclick = () => {
      if (this.#next === undefined) return;
      this.#trail.push(this.#next);
      turn();
    };
  }

  get cursor(): Cursor {
    return this.#trail.at(-1) ?? this.first;
  }

  /** Says what follows the page that is shown. */
  setNext(next: Cursor | undefined): void {
    this.#next = next;
    // A button that is truly disabled would drop the focus.
    this.#back.ariaDisabled = String(this.#trail.length === 0);
    this.#forth.ariaDisabled = String(next === undefined);
    this.node.hidden = this.#trail.length === 0 && next === undefined && !this.node.contains(document.activeElement);
    setText(this.#place, `Page ${this.#trail.length + 1}`);
  }
}
