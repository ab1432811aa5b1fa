import type { Position } from "../proximity.js";
import { maxWaiting } from "./buffer.js";
import { slotCount, type ToWorker } from "./messages.js";
import { millisecond, shortestFrame } from "./opus.js";
import type { Frame } from "./payload.js";

/** How long a speaker must have been silent to lose its slot, in milliseconds. */
const slotHold = 2000;
/** Frames a millisecond, which no speaker needs more of. */
const maxRate = millisecond / shortestFrame;

/** How this player hears another. */
export interface SpeakerSettings {
  /** A factor, from 0. The default is 1. */
  volume?: number;
  muted?: boolean;
  /** Without one, the voice comes from no direction. */
  position?: Position | undefined;
  /** The voice is at full volume within this distance, and half as loud at twice that. The default is 1. */
  near?: number;
}

interface Speaker {
  player: string;
  slot: number;
  gain: GainNode;
  panner: PannerNode;
  placed?: boolean;
  speaking: boolean;
  heardAt: number;
  /** How many more frames it may send at once. */
  allowance: number;
}

export function place(node: PannerNode | AudioListener, { x, y, z = 0 }: Position): void {
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- Firefox's listener has no other way
  node.setPosition(x, y, z);
}

/** Gives those who speak a slot each, and joins it to the output by their volume and position. */
export class Speakers {
  readonly #settings = new Map<string, SpeakerSettings>();
  readonly #slots = new Array<Speaker | undefined>(slotCount).fill(undefined);

  constructor(
    private readonly node: AudioWorkletNode,
    private readonly output: AudioNode,
    private readonly tell: (message: ToWorker) => void,
    private readonly onSpeaking: (player: string, speaking: boolean) => void,
  ) {}

  set(player: string, change: SpeakerSettings): void {
    const settings = { ...this.#settings.get(player), ...change };
    const { volume = 1, near = 1, position: { x, y, z = 0 } = { x: 0, y: 0 } } = settings;
    if (![volume, near, x, y, z].every((n) => Number.isFinite(Math.fround(n))) || volume < 0 || near <= 0) {
      throw new RangeError("volume must be from 0, near above 0, and they and the position finite");
    }
    this.#settings.set(player, settings);
    const speaker = this.#find(player);
    if (settings.muted) this.#remove(player);
    else if (speaker) this.#apply(speaker);
  }

  hear(player: string, frame: Frame): void {
    if (this.#settings.get(player)?.muted) return;
    const now = performance.now();
    const speaker = this.#find(player) ?? this.#add(player, now);
    if (!speaker) return;
    speaker.allowance = Math.min(speaker.allowance + (now - speaker.heardAt) * maxRate, maxWaiting);
    speaker.heardAt = now;
    if (speaker.allowance < 1) return;
    speaker.allowance--;
    this.tell({ type: "frame", slot: speaker.slot, frame });
  }

  setSpeaking(slot: number, speaking: boolean): void {
    const speaker = this.#slots[slot];
    if (speaker && speaker.speaking !== speaking) this.onSpeaking(speaker.player, (speaker.speaking = speaking));
  }

  clear(): void {
    for (const speaker of this.#slots) if (speaker) this.#remove(speaker.player);
  }

  #remove(player: string): void {
    const speaker = this.#find(player);
    if (!speaker) return;
    this.#slots[speaker.slot] = undefined;
    this.tell({ type: "free", slot: speaker.slot });
    this.node.disconnect(speaker.gain);
    speaker.gain.disconnect();
    speaker.panner.disconnect();
    if (speaker.speaking) this.onSpeaking(player, false);
  }

  #find(player: string): Speaker | undefined {
    return this.#slots.find((speaker) => speaker?.player === player);
  }

  #add(player: string, now: number): Speaker | undefined {
    const silent = this.#slots.find((speaker) => speaker && now - speaker.heardAt > slotHold);
    if (silent && !this.#slots.includes(undefined)) this.#remove(silent.player);
    const slot = this.#slots.indexOf(undefined);
    if (slot < 0) return undefined;
    const { context } = this.node;
    const gain = new GainNode(context, { gain: this.#settings.get(player)?.volume ?? 1 });
    const speaker = { player, slot, gain, panner: new PannerNode(context), speaking: false, heardAt: now, allowance: maxWaiting };
    this.node.connect(gain, slot);
    this.#apply(speaker);
    return (this.#slots[slot] = speaker);
  }

  #apply(speaker: Speaker): void {
    const { gain, panner } = speaker;
    const { volume = 1, near = 1, position } = this.#settings.get(speaker.player) ?? {};
    gain.gain.value = volume;
    panner.refDistance = near;
    if (position) place(panner, position);
    if (speaker.placed === Boolean(position)) return;
    speaker.placed = Boolean(position);
    gain.disconnect();
    panner.disconnect();
    (position ? gain.connect(panner) : gain).connect(this.output);
  }
}
