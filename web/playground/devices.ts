import { notify } from "./notice.js";
import { Problem } from "./problem.js";

const troubles: Record<string, string> = {
  NotFoundError: "No camera was found.",
  NotAllowedError: "The browser was not allowed to use the camera.",
  NotReadableError: "The camera is in use by another program.",
};

/** Opens the camera until the signal aborts. It fails with words for a player. */
export async function openCamera(video: MediaTrackConstraints, signal: AbortSignal): Promise<MediaStream> {
  let stream: MediaStream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ video });
  } catch (error) {
    const trouble = (error instanceof DOMException ? troubles[error.name] : undefined) ?? "This browser cannot open a camera.";
    throw new Problem(trouble, { cause: error });
  }
  const stop = (): void => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) stop();
  signal.throwIfAborted();
  signal.addEventListener("abort", stop);
  return stream;
}

/** Starts something that runs until its signal aborts. It calls `fail` if it breaks later. */
export type Start = (signal: AbortSignal, fail: (problem: unknown) => void) => Promise<void>;

/** Makes a button switch something on and off, until the outer signal aborts. */
export function toggle(button: HTMLButtonElement, outer: AbortSignal, start: Start): void {
  let running: AbortController | undefined;
  const stop = (): void => {
    running?.abort();
    running = undefined;
    button.ariaPressed = "false";
  };
  const begin = (): void => {
    const { signal } = (running = new AbortController());
    const fail = (problem: unknown): void => {
      if (signal.aborted) return;
      notify(problem);
      stop();
    };
    notify();
    button.ariaPressed = "true";
    start(signal, fail).catch(fail);
  };
  button.addEventListener("click", () => (running ? stop() : begin()), { signal: outer });
  outer.addEventListener("abort", stop);
}

export function closeCodec(codec: { state: CodecState; close(): void } | undefined): void {
  if (codec && codec.state !== "closed") codec.close();
}
