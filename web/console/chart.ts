import { element } from "../common/dom";
import { card, setText } from "./widgets";

export interface Series {
  name: string;
  /** A value that is not known breaks the line. */
  values: (number | undefined)[];
}

const minute = 60_000;

const known = ({ values }: Series) => values.filter((value) => value !== undefined);

function shape(tag: string, attributes: Record<string, string>): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** The least of 1, 2 or 5 times a power of ten that holds the value. */
function ceiling(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 5].find((step) => step * power >= value) ?? 10) * power;
}

/** A line chart over time. Its legend has the same facts as text. */
export class Chart {
  readonly node: HTMLElement;
  readonly #plot = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  readonly #top = element("span");
  readonly #since = element("span");
  readonly #legend = element("ul", { className: "legend" }, element("li", { className: "quiet loading" }));

  constructor(title: string, readonly format: (value: number) => string) {
    const axis = (...labels: (Node | string)[]) => element("div", { className: "axis", ariaHidden: "true" }, ...labels);
    this.node = card(element("h2", {}, title), axis(this.#top), this.#plot, axis(this.#since, "now"), this.#legend);
    this.node.classList.add("chart");
    this.#legend.ariaLabel = title;
  }

  show(times: number[], series: Series[], whenEmpty: string): void {
    const now = times.at(-1) ?? 0;
    const minutes = Math.max(Math.ceil((now - (times[0] ?? 0)) / minute), 1);
    const top = ceiling(Math.max(10, ...series.flatMap(known)));
    const point = (value: number, i: number) =>
      `${100 - (100 * (now - (times[i] ?? now))) / (minutes * minute)},${100 - (100 * value) / top}`;
    // The step of no length makes a lone point show.
    const line = ({ values }: Series) =>
      values.map((value, i) => (value === undefined ? "" : `${values[i - 1] === undefined ? "M" : "L"}${point(value, i)}h0`)).join("");
    setText(this.#top, this.format(top));
    setText(this.#since, `${minutes} min ago`);
    this.#plot.replaceChildren(
      shape("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
      ...series.map((one, i) => shape("path", { class: `series-${i}`, d: line(one) })),
    );
    const entries = series.map((one, i) => {
      const latest = one.values.at(-1);
      return element("li", { className: `series-${i}` }, `${one.name} `,
        element("b", {}, latest === undefined ? "unknown" : this.format(latest)),
        element("span", { className: "quiet" }, ` peak ${this.format(Math.max(...known(one)))}`));
    });
    this.#legend.replaceChildren(...(entries.length > 0 ? entries : [element("li", { className: "quiet" }, whenEmpty)]));
  }
}
