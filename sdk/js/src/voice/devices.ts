import { CulvertError, messageOf } from "../error.js";
import { format } from "./opus.js";

const listenOnly = "or pass microphone: false to only listen";

/** The reason and the cure, by the name of the browser's error. */
const troubles: Record<string, [string, string]> = {
  NotAllowedError: ["microphone_denied", "the page may not use the microphone: allow it in the browser's settings for this site"],
  NotFoundError: ["no_microphone", "no microphone was found: plug one in"],
  OverconstrainedError: ["no_microphone", "that microphone was not found: plug it in, choose another"],
};

export async function requireOpus(codec: "AudioDecoder" | "AudioEncoder"): Promise<void> {
  if (codec in globalThis && (await globalThis[codec].isConfigSupported(format)).supported) return;
  const insecure = "isSecureContext" in globalThis && !isSecureContext; // Node has no such name
  const cure = insecure ? "serve the page over HTTPS or from localhost" : "use a current Chrome, Edge or Firefox";
  throw new CulvertError("opus_unsupported", `this browser cannot ${codec === "AudioDecoder" ? "decode" : "encode"} Opus here: ${cure}`);
}

export async function openMicrophone(context: AudioContext, device: string | true, processing: boolean): Promise<MediaStreamAudioSourceNode> {
  await requireOpus("AudioEncoder");
  const audio = { echoCancellation: processing, noiseSuppression: processing, autoGainControl: processing, channelCount: 1 };
  let stream: MediaStream | undefined;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: device === true ? audio : { ...audio, deviceId: { exact: device } } });
    return context.createMediaStreamSource(stream);
  } catch (cause) {
    stopMicrophone(stream);
    const [reason, detail] = troubles[(cause as Error).name] ?? ["microphone_busy", "the microphone did not start: close other programs that use it"];
    throw new CulvertError(reason, `${detail}, ${listenOnly}`, { cause });
  }
}

export function stopMicrophone(stream: MediaStream | undefined): void {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

export async function setOutput(context: AudioContext & { setSinkId?(id: string): Promise<void> }, device: string): Promise<void> {
  if (!context.setSinkId) throw new CulvertError("no_output", "this browser cannot choose an output: choose it in the system's settings");
  await context.setSinkId(device).catch((cause: unknown) => {
    throw new CulvertError("no_output", `that output cannot be used (${messageOf(cause)}): choose one from enumerateDevices()`, { cause });
  });
}
