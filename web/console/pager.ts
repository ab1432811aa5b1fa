import { element } from "../common/dom";
import { setText } from "./widgets";

/** The buttons that turn a list's pages. */
export class Pager {
  readonly node: HTMLElement;
  readonly #back = element("button", { type: "button" }, "Previous");
  readonly #forth = element("button", { type: "button" }, "Next");
  readonly #place = element("span", { className: "quiet" });

  constructor(onTurn: (step: number) => void) {
    this.node = element("div", { className: "row pager", hidden: true }, this.#back, this.#place, this.#forth);
    for (const [button, step] of [[this.#back, -1], [this.#forth, 1]] as const) {
      button.onclick = () => {
        if (button.ariaDisabled !== "true") onTurn(step);
      };
    }
  }

  /** Pages count from 1. */
  show(page: number, hasNext: boolean): void {
    // A button that is truly disabled would drop the focus.
    this.#back.ariaDisabled = String(page === 1);
    this.#forth.ariaDisabled = String(!hasNext);
    this.node.hidden = page === 1 && !hasNext && !this.node.contains(document.activeElement);
    setText(this.#place, `Page ${page}`);
  }
}
