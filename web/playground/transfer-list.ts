import { byId } from "../common/dom.js";
import type { TransferRow } from "./transfer-row.js";

/** Of the rows that are over, older ones go. */
const maxOldRows = 20;
/** Bounds the files that are coming or unsaved, which never go by themselves. */
const [maxHeldFiles, maxHeldBytes] = [100, 2 ** 31];

/** The page's transfers. It outlasts a match, so that a file can still be saved after one. */
export class TransferList {
  /** Newest first. */
  #rows: TransferRow[] = [];

  constructor() {
    addEventListener("beforeunload", (event) => {
      if (this.#rows.some(({ state }) => state === "unsaved")) event.preventDefault();
    });
  }

  add(row: TransferRow): TransferRow {
    const old = this.#rows.filter(({ state, item }) => state === "over" && item.isConnected);
    for (const oldest of old.slice(maxOldRows)) oldest.remove();
    byId("transfers", HTMLUListElement).prepend(row.item);
    this.#rows = [row, ...this.#rows.filter(({ item }) => item.isConnected)];
    return row;
  }

  hasRoomFor(size: number): boolean {
    const held = this.#rows.filter(({ direction, state }) => direction === "from" && state !== "over");
    return held.length < maxHeldFiles && held.reduce((sum, row) => sum + row.size, size) <= maxHeldBytes;
  }
}
