/** A promise that is settled from outside. Only the first outcome counts. */
export class Deferred<T> {
  readonly promise: Promise<T>;
  settled = false;
  resolve!: (value: T) => void;
  reject!: (reason: unknown) => void;

  constructor() {
    this.promise = new Promise<T>((resolve, reject: (reason: unknown) => void) => {
      this.resolve = (value) => {
        this.settled = true;
        resolve(value);
      };
      this.reject = (reason) => {
        this.settled = true;
        reject(reason);
      };
    });
    this.promise.catch(ignore); // nobody need be waiting
  }
}

export function ignore(): void {
  // The failure is reported some other way.
}

/** Waits for a promise, or rejects with the signal's reason. */
export async function abortable<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  promise.catch(ignore); // after an abort nobody else waits for it
  signal?.throwIfAborted();
  const aborted = new Deferred<never>();
  const abort = (): void => aborted.reject(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([promise, aborted.promise]);
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

export async function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await abortable(new Promise((resolve) => (timer = setTimeout(resolve, milliseconds))), signal);
  } finally {
    clearTimeout(timer);
  }
}

/** Runs a task with a signal that aborts with the outer one, after a time with the given error, or when it is done. */
export async function withDeadline<T>(
  milliseconds: number,
  error: () => Error,
  outer: AbortSignal | undefined,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  outer?.throwIfAborted();
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(error()), milliseconds);
  try {
    return await withSignals([outer, deadline.signal], task);
  } finally {
    clearTimeout(timer);
  }
}

/** Runs a task with a signal that aborts with any of these, or when it is done. `AbortSignal.any` would need Safari 17.4 or Node 20.3. */
export async function withSignals<T>(signals: (AbortSignal | undefined)[], task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const abort = (): void => controller.abort(signals.find((signal) => signal?.aborted)?.reason);
  for (const signal of signals) {
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
  }
  try {
    return await task(controller.signal);
  } finally {
    for (const signal of signals) signal?.removeEventListener("abort", abort);
    controller.abort();
  }
}

/** Lets tasks wait for something to change. They wake in the order in which they began to wait. */
export class Condition {
  readonly #waiting = new Set<() => void>();

  notify(): void {
    for (const wake of this.#waiting) wake();
    this.#waiting.clear();
  }

  /** Resolves at the next `notify`. */
  async changed(signal?: AbortSignal): Promise<void> {
    const woken = new Deferred<undefined>();
    const wake = (): void => woken.resolve(undefined);
    this.#waiting.add(wake);
    try {
      await abortable(woken.promise, signal);
    } finally {
      this.#waiting.delete(wake);
    }
  }

  async until(ready: () => boolean, signal?: AbortSignal): Promise<void> {
    while (!ready()) await this.changed(signal);
  }
}
