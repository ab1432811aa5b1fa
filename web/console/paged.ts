import { Pager } from "./pager";
import { addressWith, go, param, redirect } from "./route";
import type { Table } from "./table";

/** No cursor has one. */
const separator = ".";

/** Shows a list that the broker pages. Its cursors lead only forwards, so the address holds all that led here. */
export function paged<Row>(table: Table<Row>, whenEmpty: string, read: (after: string) => Promise<{ rows: Row[]; next?: string }>) {
  const trail = param("after").split(separator).filter(Boolean);
  const addressOf = (cursors: string[]) => addressWith({ after: cursors.join(separator) });
  let next: string | undefined;
  const pager = new Pager((step) => go(addressOf(step > 0 ? [...trail, next ?? ""] : trail.slice(0, -1))));
  pager.show(trail.length + 1, false);

  /** Reports whether the list has anything. */
  async function load(): Promise<boolean> {
    const page = await read(trail.at(-1) ?? "");
    next = page.next;
    const pastTheEnd = page.rows.length === 0 && next === undefined;
    if (pastTheEnd && trail.length > 0) {
      redirect(table.node, addressOf(trail.slice(0, -1)));
      return true;
    }
    table.show(page.rows, pastTheEnd ? whenEmpty : "This page is empty, but the list goes on.");
    pager.show(trail.length + 1, next !== undefined);
    return !pastTheEnd;
  }
  return { node: pager.node, load };
}
