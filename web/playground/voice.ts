import type { CulvertError, Pipe } from "culvert";
import { startVoice } from "culvert/voice";
import { byId } from "../common/dom.js";
import { toggle } from "./devices.js";
import { notify } from "./notice.js";
import type { Roster } from "./roster.js";

/** Plays the others, and lets the Talk button open the microphone. Resolves when the pipe has closed. */
export async function talkIn(pipe: Pipe, roster: Roster, onEvent: () => void, signal: AbortSignal): Promise<CulvertError> {
  let failTalking: (problem: unknown) => void = notify;
  const starting = startVoice(pipe, {
    microphone: false,
    onEvent,
    onSpeaking: (player, speaking) => roster.showSpeaking(player, speaking),
    onError: (error) => (error.reason === "microphone_lost" ? failTalking(error) : notify(error)),
  });
  toggle(byId("talk", HTMLButtonElement), signal, async (talking, fail) => {
    const voice = await starting;
    talking.throwIfAborted();
    talking.addEventListener("abort", () => void voice.setMicrophone(false));
    failTalking = fail;
    await voice.setMicrophone(true);
  });
  await starting.catch(notify); // the other pipes work without it
  return pipe.closed;
}
