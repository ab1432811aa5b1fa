import { element } from "../common/dom";

/** One screen. Its address is in the fragment, which no server sees. */
export interface View {
  section: "fleet" | "matches" | "rooms";
  nodes: Node[];
  /** Asks the broker, and shows the answer. */
  load?: () => Promise<void>;
  /** Set for a view that is too dear to load again unasked. */
  once?: boolean;
  /** Shows what the view takes from the fleet's history. A view with no load has nothing else. */
  draw?: (stale: boolean) => void;
}

type Params = Record<string, string>;

export function currentRoute(): { name: string; params: URLSearchParams } {
  const [name = "", ...query] = location.hash.slice(1).split("?");
  return { name, params: new URLSearchParams(query.join("?")) };
}

export const param = (key: string) => currentRoute().params.get(key) ?? "";

export function address(name: string, params: Params = {}): string {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== "")).toString();
  return query === "" ? `#${name}` : `#${name}?${query}`;
}

/** The current address, with some parameters changed. */
export function addressWith(changes: Params): string {
  const { name, params } = currentRoute();
  return address(name || "fleet", { ...Object.fromEntries(params), ...changes });
}

export function link(text: string, name: string, params: Params = {}): HTMLAnchorElement {
  return element("a", { href: address(name, params) }, text);
}

/** Going to the view that is shown loads it again. */
export function go(to: string): void {
  const before = location.hash;
  location.hash = to;
  if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Corrects the address of the view that has the node, unless that view has been left. */
export function redirect(from: Node, to: string): void {
  if (from.isConnected) location.replace(to);
}
