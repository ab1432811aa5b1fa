import { element } from "../common/dom";
import { formatCount } from "./format";

/** Leaves equal text alone, so that a refresh neither drops a selection nor has it read aloud again. */
export function setText(node: Node, text: string): void {
  if (node.textContent !== text) node.textContent = text;
}

export function card(...children: (Node | string)[]): HTMLElement {
  return element("section", { className: "card" }, ...children);
}

export function heading(text: string, ...beside: Node[]): HTMLElement {
  return element("div", { className: "row heading" }, element("h2", {}, text), ...beside);
}

export function loadMeter(connections: number, capacity: number): HTMLElement {
  if (capacity === 0) return element("span", {}, formatCount(connections));
  const meter = element("meter", { max: capacity, value: connections, high: 0.8 * capacity, optimum: 0, ariaHidden: "true" });
  return element("span", { className: "load" }, meter, `${formatCount(connections)} of ${formatCount(capacity)}`);
}

/** Labelled values that change in place. */
export class Facts {
  readonly node: HTMLElement;
  readonly #values = new Map<string, HTMLElement>();

  constructor(className = "facts") {
    this.node = element("dl", { className });
  }

  show(facts: Record<string, string>): void {
    for (const [label, text] of Object.entries(facts)) {
      const value = this.#values.get(label) ?? element("dd");
      if (!this.#values.has(label)) this.node.append(element("div", {}, element("dt", {}, label), value));
      this.#values.set(label, value);
      setText(value, text);
    }
  }
}

export function searchForm(label: string, query: string, onSearch: (query: string) => void, ...before: Node[]): HTMLElement {
  const input = element("input", { id: "query", type: "search", value: query, ariaLabel: label, placeholder: label });
  input.spellcheck = false;
  input.autocapitalize = "off";
  const form = element("form", { role: "search", className: "row" }, ...before, input, element("button", { id: "search" }, "Search"));
  form.onsubmit = (event) => {
    event.preventDefault();
    onSearch(input.value.replace(/\p{Cc}/gu, "")); // a pasted tab, say, which no name can hold
  };
  return form;
}
