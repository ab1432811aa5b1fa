import { ignore, sleep } from "../async.js";
import { CulvertError } from "../error.js";
import type { PipeEvent } from "../events.js";
import type { Pipe } from "../pipe.js";
import type { Position } from "../proximity.js";
import { openMicrophone, requireOpus, setOutput, stopMicrophone } from "./devices.js";
import { launch } from "./launch.js";
import type { FromWorker, ToWorker } from "./messages.js";
import { sampleRate } from "./opus.js";
import { encodeFrame, type Frame, parseFrame } from "./payload.js";
import { QualityControl } from "./quality.js";
import { place, Speakers, type SpeakerSettings } from "./speakers.js";

/** In frames of 20 ms: the pause that ends speech, and how often the link is checked. */
const hangover = 15;
const checkSpacing = 50;
/** In seconds. Speech that a stalled page has held for longer is of no use to anyone. */
const maxAge = 0.5;
/** In milliseconds. A browser never says that it has blocked sound, but only fails to start it. */
const autoplayWait = 2000;

/** When the microphone is sent: while it hears speech, all the time, or not at all. */
export type Transmit = "speech" | "always" | "never";

export interface VoiceOptions {
  /** A `deviceId`, true for the default microphone, or false to only listen. The default is true. */
  microphone?: string | boolean;
  /** The `deviceId` of an output. */
  output?: string;
  /** The default is `speech`. For push-to-talk, start with `never`, and set `always` while the key is down. */
  transmit?: Transmit;
  /** How loud speech is, in decibels of full scale. The default is -45. */
  threshold?: number;
  /** Whether the browser cancels echo, suppresses noise and evens the volume. The default is true. */
  processing?: boolean;
  /** Called when a player, this one included, starts or stops speaking. */
  onSpeaking?: (player: string, speaking: boolean) => void;
  /** Gets every event of the pipe that is not voice. */
  onEvent?: (event: PipeEvent) => void;
  /** Gets `autoplay_blocked`, `microphone_lost` and `audio_failed`. The default logs them. */
  onError?: (error: CulvertError) => void;
}

/**
 * Joins a pipe to the microphone and speakers, until either it or the pipe is closed. It takes all the pipe's events.
 *
 * It rejects with `opus_unsupported`, `script_blocked`, or as `setMicrophone` and `setOutput` do, and leaves the pipe as it was.
 */
export async function startVoice(pipe: Pipe, options: VoiceOptions = {}): Promise<Voice> {
  if (pipe.error) throw pipe.error;
  await requireOpus("AudioDecoder");
  const context = new AudioContext({ sampleRate });
  let voice: Voice | undefined;
  try {
    voice = new Voice(pipe, context, await launch(context), options);
    voice.transmit = options.transmit ?? "speech";
    voice.threshold = options.threshold ?? voice.threshold;
    await voice.setMicrophone(options.microphone ?? true);
    if (options.output !== undefined) await voice.setOutput(options.output);
  } catch (error) {
    await (voice ?? context).close();
    throw error;
  }
  voice.start();
  return voice;
}

/** One pipe's voice chat. */
export class Voice {
  /** All the voices, on their way to the speakers. Its gain is their volume, and a game may connect it elsewhere. */
  readonly output: GainNode;
  readonly #pipe: Pipe;
  readonly #context: AudioContext;
  readonly #node: AudioWorkletNode;
  readonly #worker: Worker;
  readonly #options: VoiceOptions;
  readonly #speakers: Speakers;
  readonly #quality = new QualityControl();
  readonly #stop = new AbortController();
  #closed: Promise<void> | undefined;
  #microphone: MediaStreamAudioSourceNode | undefined;
  /** Counts the calls that choose a microphone, so that the last wins. */
  #choices = 0;
  #transmit: Transmit = "never";
  #threshold = -45;
  #speaking = false;
  #sent = 0;

  /** @internal */
  constructor(pipe: Pipe, context: AudioContext, { node, worker }: { node: AudioWorkletNode; worker: Worker }, options: VoiceOptions) {
    this.#pipe = pipe;
    this.#context = context;
    this.#node = node;
    this.#worker = worker;
    this.#options = options;
    this.output = new GainNode(context);
    this.output.connect(context.destination);
    // The worklet is the clock, so it must run while nobody is heard.
    node.connect(new GainNode(context, { gain: 0 }), node.numberOfOutputs - 1).connect(context.destination);
    this.#speakers = new Speakers(node, this.output, (message) => this.#tell(message), (...change) => notify(options.onSpeaking, ...change));
    worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      if (this.#closed) return;
      if (data.type === "frame") this.#send(data.frame, data.level);
      if (data.type === "speaking") this.#speakers.setSpeaking(data.slot, data.speaking);
      if (data.type === "failed") this.#fail(data);
    };
    worker.onerror = (event) => this.#fail(event);
    node.onprocessorerror = (event) => this.#fail(event);
    this.#tell({ type: "quality", quality: this.#quality.quality });
  }

  get transmit(): Transmit {
    return this.#transmit;
  }

  set transmit(transmit: Transmit) {
    if (!["speech", "always", "never"].includes(transmit)) throw new TypeError(`unknown transmit "${transmit}": use speech, always or never`);
    this.#transmit = transmit;
    this.#setGate();
  }

  get threshold(): number {
    return this.#threshold;
  }

  set threshold(decibels: number) {
    if (!(decibels >= -127 && decibels <= 0)) throw new RangeError("threshold must be from -127 to 0 decibels");
    this.#threshold = decibels;
    this.#setGate();
  }

  /**
   * Takes a `deviceId`, true for the default microphone, or false to let go of it. If it rejects, with `microphone_denied`,
   * `no_microphone`, `microphone_busy` or `opus_unsupported`, the microphone in use stays.
   */
  async setMicrophone(device: string | boolean): Promise<void> {
    const choice = ++this.#choices;
    const { processing = true } = this.#options;
    const microphone = device === false || this.#closed ? undefined : await openMicrophone(this.#context, device, processing);
    if (choice === this.#choices) this.#useMicrophone(microphone);
    else stopMicrophone(microphone?.mediaStream);
  }

  /** Takes a `deviceId`, or "" for the default output. It rejects with `no_output`. */
  setOutput(device: string): Promise<void> {
    return setOutput(this.#context, device);
  }

  /** Changes the settings that are named. They last until `close`, whether or not the player is in the pipe. */
  setSpeaker(player: string, settings: SpeakerSettings): void {
    this.#speakers.set(player, settings);
  }

  /** Says where this player is and faces. The axes are Web Audio's: facing -z with y up, x is to the right. */
  setListener(position: Position, forward: Position = { x: 0, y: 0, z: -1 }, up: Position = { x: 0, y: 1 }): void {
    place(this.#context.listener, position);
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- Firefox's listener has no other way
    this.#context.listener.setOrientation(forward.x, forward.y, forward.z ?? 0, up.x, up.y, up.z ?? 0);
  }

  /** Lets go of the devices. The pipe stays open, and its events are the game's to take again. */
  close(): Promise<void> {
    if (this.#closed) return this.#closed;
    this.#closed = this.#context.close();
    this.#stop.abort();
    this.#choices++;
    this.#useMicrophone(undefined);
    this.#speakers.clear();
    this.#worker.terminate();
    this.#setSpeaking(false);
    return this.#closed;
  }

  /** @internal */
  start(): void {
    const { signal } = this.#stop;
    const resume = (): void => void this.#context.resume().catch(ignore); // it fails only once closed
    for (const type of ["click", "keydown", "touchend"]) addEventListener(type, resume, { signal, capture: true });
    resume();
    setTimeout(() => {
      if (this.#context.state !== "suspended") return;
      this.#report("autoplay_blocked", "the browser holds sound back: ask the player to click or press a key, and it will start");
    }, autoplayWait);
    this.#follow(signal).catch(ignore); // it fails only once closed
  }

  async #follow(signal: AbortSignal): Promise<void> {
    await sleep(0); // so that the game has this object before its callbacks run
    // Speech from before now, as while the player was asked for the microphone, is too old to play.
    for (let event; !signal.aborted && (event = this.#pipe.poll()); ) this.#take(event, false);
    for await (const event of this.#pipe.events({ signal })) this.#take(event, this.#context.state === "running");
    await this.close();
  }

  #take(event: PipeEvent, plays: boolean): void {
    const frame = event.type === "message" && event.delivery !== "reliable" && parseFrame(event.data);
    if (!frame) notify(this.#options.onEvent, event);
    else if (plays) this.#speakers.hear(event.from, frame);
  }

  #useMicrophone(microphone: MediaStreamAudioSourceNode | undefined): void {
    this.#microphone?.disconnect();
    stopMicrophone(this.#microphone?.mediaStream);
    this.#microphone = microphone;
    microphone?.connect(this.#node);
    this.#setGate();
    microphone?.mediaStream.getTracks()[0]?.addEventListener("ended", () => {
      if (this.#microphone !== microphone) return;
      this.#useMicrophone(undefined);
      this.#report("microphone_lost", "the microphone was unplugged or its permission withdrawn: restore it, and call setMicrophone");
    });
  }

  #setGate(): void {
    const thresholds = { speech: this.#threshold, always: -Infinity, never: Infinity };
    this.#tell({ type: "gate", threshold: thresholds[this.#microphone ? this.#transmit : "never"], hangover });
  }

  #send(frame: Frame, level: number): void {
    const pipe = this.#pipe;
    const allowed = pipe.self.permissions.send;
    this.#setSpeaking(allowed && !frame.end);
    if (!allowed || this.#context.currentTime - frame.timestamp / sampleRate > maxAge) return;
    pipe.send(encodeFrame(frame), { delivery: "unreliable", level }).catch(ignore); // the pipe is closing, as its events will say
    const stats = this.#sent++ % checkSpacing === 0 && pipe.stats;
    if (stats && this.#quality.check(stats)) this.#tell({ type: "quality", quality: this.#quality.quality });
  }

  #setSpeaking(speaking: boolean): void {
    if (speaking === this.#speaking) return;
    this.#speaking = speaking;
    notify(this.#options.onSpeaking, this.#pipe.self.player, speaking);
  }

  #tell(message: ToWorker): void {
    this.#worker.postMessage(message);
  }

  #fail({ message }: { message: string }): void {
    this.#report("audio_failed", `the browser's audio has failed (${message}): close the voice and start it again`);
  }

  #report(reason: string, detail: string): void {
    notify(this.#options.onError ?? console.error, new CulvertError(reason, detail));
  }
}

/** A fault in the game's callback is the page's to see, and does not stop the voice. */
function notify<Args extends unknown[]>(callback: ((...args: Args) => void) | undefined, ...args: Args): void {
  try {
    callback?.(...args);
  } catch (error) {
    reportError(error);
  }
}
