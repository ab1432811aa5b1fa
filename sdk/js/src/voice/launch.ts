import { CulvertError } from "../error.js";
import { processorName, slotCount, type ToWorker } from "./messages.js";
import { sampleRate } from "./opus.js";
import { workerScript, workletScript } from "./scripts.js";

interface Policy {
  createScriptURL(url: string): string;
}
const { trustedTypes } = globalThis as { trustedTypes?: { createPolicy(name: string, rules: Policy): Policy } };
/** A page may allow a name only once. It is never given anything but our own script. */
let policy: Policy | undefined;

/** Starts the worklet and the worker, joined by a port. Their scripts are blobs, so that a game has no file to serve. */
export async function launch(context: AudioContext): Promise<{ node: AudioWorkletNode; worker: Worker }> {
  const urlOf = (script: string): string => URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  const [workletURL, workerURL] = [urlOf(workletScript), urlOf(workerScript)];
  let worker: Worker | undefined;
  try {
    await context.audioWorklet.addModule(workletURL);
    const node = new AudioWorkletNode(context, processorName, {
      channelCount: 1,
      channelCountMode: "explicit",
      numberOfOutputs: slotCount,
      outputChannelCount: new Array<number>(slotCount).fill(1),
    });
    policy ??= trustedTypes?.createPolicy("culvert-voice", { createScriptURL: (url) => url });
    const starting = (worker = new Worker(policy?.createScriptURL(workerURL) ?? workerURL));
    const { port1, port2 } = new MessageChannel();
    node.port.postMessage(port1, [port1]);
    worker.postMessage({ type: "start", port: port2, block: Math.round(context.baseLatency * sampleRate) } satisfies ToWorker, [port2]);
    await new Promise((resolve, reject) => Object.assign(starting, { onmessage: resolve, onerror: reject }));
    return { node, worker };
  } catch (cause) {
    worker?.terminate();
    const cure = "allow blob: in script-src and worker-src, and culvert-voice in trusted-types";
    throw new CulvertError("script_blocked", `the audio scripts did not start: have the page's Content-Security-Policy ${cure}`, { cause });
  } finally {
    URL.revokeObjectURL(workletURL);
    URL.revokeObjectURL(workerURL);
  }
}
