import { CulvertError } from "culvert";

/** A failure whose message is written for a player. */
export class Problem extends Error {}

export const serverDown = "The server cannot be reached. Check that “culvert dev” is running, and try again.";

/** The SDK's own messages are for programmers. */
const byReason: Record<string, string> = {
  unreachable: serverDown,
  connection_lost: "The connection was lost.",
  timeout: "No answer came in time.",
  kicked: "You were kicked from the match.",
  match_ended: "The match was ended.",
  not_permitted: "You are not allowed to send here.",
  microphone_denied: "The browser was not allowed to use the microphone.",
  microphone_busy: "The microphone is in use by another program.",
  microphone_lost: "The microphone was unplugged, or its permission withdrawn.",
  no_microphone: "No microphone was found.",
  autoplay_blocked: "The browser is holding sound back. Click anywhere to hear the others.",
  audio_failed: "The browser's audio has failed. Leave, and join again.",
  source_changed: "The file has changed or gone since it was chosen. Send it again.",
};

/** Puts a failure into a sentence for a player. `here` has the words for reasons whose meaning depends on what was tried. */
export function explain(error: unknown, here: Record<string, string> = {}): string {
  if (error instanceof Problem) return error.message;
  if (error instanceof CulvertError) {
    const detail = error.detail || error.reason.replaceAll("_", " ");
    return here[error.reason] ?? byReason[error.reason] ?? `${detail.charAt(0).toUpperCase()}${detail.slice(1)}.`;
  }
  console.error(error);
  return "The browser could not do that. Its console has the details.";
}
