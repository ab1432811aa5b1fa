import { element } from "../common/dom";
import { Pager } from "./pager";
import { addressWith, param } from "./route";
import { setText } from "./widgets";

export interface Column<Row> {
  title: string;
  kind?: "number" | "action";
  /** An equal cell is kept from the last refresh, so its handlers may depend only on the row's key and what it shows. */
  cell: (row: Row) => Node | string;
}

const pageSize = 100;

/** A table that is patched in place, so that focus and selection survive a refresh. */
export class Table<Row> {
  readonly node: HTMLElement;
  readonly #table: HTMLTableElement;
  readonly #body = element("tbody");
  readonly #note = element("p", { className: "quiet note loading" });
  readonly #pager = new Pager((step) => this.#turn(step));
  /** The parameter of the address that holds the page. */
  readonly #pageKey: string;
  #page: number;
  #rows: Row[] = [];
  #drawn = new Map<string, HTMLTableRowElement>();

  constructor(name: string, readonly keyOf: (row: Row) => string, readonly columns: Column<Row>[]) {
    const titles = columns.map(({ title, kind }) =>
      element("th", { scope: "col", className: kind ?? "" }, element("span", {}, title)),
    );
    const head = element("thead", {}, element("tr", {}, ...titles));
    this.#table = element("table", { ariaLabel: name, hidden: true }, head, this.#body);
    this.#pageKey = name.toLowerCase() + "-page";
    this.#page = Math.max(parseInt(param(this.#pageKey)) || 1, 1);
    const id = name.toLowerCase() + "-table";
    this.node = element("div", { id, tabIndex: -1 }, this.#table, this.#note, this.#pager.node);
  }

  show(rows: Row[], whenEmpty: string): void {
    this.#rows = rows;
    this.#page = Math.min(this.#page, Math.ceil(rows.length / pageSize) || 1);
    this.#note.classList.remove("loading");
    setText(this.#note, rows.length === 0 ? whenEmpty : "");
    this.#draw();
  }

  #turn(step: number): void {
    this.#page += step;
    history.pushState(null, "", addressWith({ [this.#pageKey]: String(this.#page) }));
    this.#draw();
    this.node.focus({ preventScroll: true });
    this.node.closest(".card")?.scrollIntoView();
  }

  #draw(): void {
    const focusedCell = this.#body.contains(document.activeElement) ? document.activeElement?.closest("td") : null;
    const start = (this.#page - 1) * pageSize;
    const page = new Map(this.#rows.slice(start, start + pageSize).map((row) => [this.keyOf(row), row]));
    for (const [key, line] of this.#drawn) if (!page.has(key)) line.remove();
    this.#drawn = new Map([...page].map(([key, row]) => [key, this.#patch(this.#drawn.get(key), row)]));
    [...this.#drawn.values()].forEach((line, i) => {
      if (this.#body.children[i] !== line) this.#body.insertBefore(line, this.#body.children[i] ?? null);
    });
    this.#table.hidden = page.size === 0;
    this.#pager.show(this.#page, start + pageSize < this.#rows.length);
    if (focusedCell && !this.#body.contains(document.activeElement)) {
      const successor = focusedCell.isConnected ? focusedCell.querySelector<HTMLElement>("a, button") : null;
      (successor ?? this.node).focus({ preventScroll: true });
    }
  }

  #patch(drawn: HTMLTableRowElement | undefined, row: Row): HTMLTableRowElement {
    const line = drawn ?? element("tr");
    this.columns.forEach(({ title, kind, cell }, i) => {
      const fresh = element("td", { className: kind ?? "" }, cell(row));
      fresh.dataset.title = title;
      const old = line.cells[i];
      if (!old) line.append(fresh);
      else if (!old.isEqualNode(fresh)) old.replaceChildren(...fresh.childNodes);
    });
    return line;
  }
}
