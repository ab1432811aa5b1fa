export type { SpeakerSettings } from "./speakers.js";
export { startVoice, type Transmit, type Voice, type VoiceOptions } from "./voice.js";
