// A hidden tab's timers may fire only once a minute, but what comes from the network is still handled at once. So work
// that must go on there also runs whenever a relay pings.

const listeners = new Set<() => void>();

/** Called for each ping from a relay. */
export function pulse(): void {
  for (const listener of listeners) listener();
}

/** Runs a task about once in each interval, in a hidden tab too, for as long as a relay is connected. Returns what stops it. */
export function repeat(interval: number, task: () => void): () => void {
  let ranAt = performance.now();
  const runIfDue = (): void => {
    if (performance.now() - ranAt < interval) return;
    ranAt = performance.now();
    task();
  };
  const timer = setInterval(runIfDue, interval / 4);
  listeners.add(runIfDue);
  return () => {
    clearInterval(timer);
    listeners.delete(runIfDue);
  };
}
