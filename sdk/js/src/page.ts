// What the SDK needs of the page around it. A worker, or Node, has none.

export function isHidden(): boolean {
  return typeof document !== "undefined" && document.hidden;
}

/** Calls back when the page is closed, or left for another. Cached says that Back may restore it. Returns what stops that. */
export function onPageHide(listener: (cached: boolean) => void): () => void {
  const page = typeof window === "undefined" ? undefined : window;
  const hide = ({ persisted }: PageTransitionEvent): void => listener(persisted);
  page?.addEventListener("pagehide", hide);
  return () => page?.removeEventListener("pagehide", hide);
}
