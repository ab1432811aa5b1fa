// The browser restores a position before the view has loaded, when the page is still too short for it.
history.scrollRestoration = "manual";

export function saveScroll(): void {
  history.replaceState(scrollY, "");
}

/** Where this entry of the tab's history was left, which for a new one is the top. */
export function savedScroll(): number {
  const state: unknown = history.state;
  return typeof state === "number" ? state : 0;
}
