import { setProblem } from "./messages";
import { Pager } from "./pager";

/** Shows a list that the broker pages. */
export function paged<Page extends { next?: string }>(load: (after: string) => Promise<Page>, show: (page: Page) => void) {
  const pager = new Pager("", () => void refresh().catch((error: unknown) => setProblem("view", error)));
  async function refresh(): Promise<void> {
    const cursor = pager.cursor;
    const page = await load(cursor);
    if (cursor !== pager.cursor) return; // the page has been turned since
    show(page);
    pager.setNext(page.next);
  }
  return { node: pager.node, refresh };
}
