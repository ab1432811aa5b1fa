import { element } from "../common/dom";

/** One screen. Its address is in the fragment, which no server sees. */
export interface View {
  section: "fleet" | "matches" | "rooms";
  nodes: Node[];
  refresh: () => Promise<void>;
  /** Set for a view that is too dear to refresh unasked. */
  once?: boolean;
}

export function currentRoute(): { name: string; params: URLSearchParams } {
  const [name = "", query] = location.hash.slice(1).split("?");
  return { name, params: new URLSearchParams(query) };
}

function address(name: string, params: Record<string, string>): string {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== "")).toString();
  return query === "" ? `#${name}` : `#${name}?${query}`;
}

export function link(text: string, name: string, params: Record<string, string> = {}): HTMLAnchorElement {
  return element("a", { href: address(name, params) }, text);
}

/** Going to the view that is shown loads it again. */
export function go(name: string, params: Record<string, string>): void {
  const before = location.hash;
  location.hash = address(name, params);
  if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
}
