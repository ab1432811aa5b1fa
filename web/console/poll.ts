const interval = 2000;

/** Repeats a task while the page is visible, one run at a time, until the signal ends it. */
export async function poll(task: () => Promise<void>, signal: AbortSignal): Promise<void> {
  for (let first = true; !signal.aborted; first = false) {
    const rested = new Promise((resolve) => setTimeout(resolve, interval));
    if (first || !document.hidden) await task();
    await rested;
  }
}
