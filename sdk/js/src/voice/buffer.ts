import type { Bytes } from "../types.js";
import { Delay, maxJitter } from "./delay.js";
import { hasRepair, longestPacket, millisecond, samplesOf, shortestFrame } from "./opus.js";
import type { Frame } from "./payload.js";

// These rules and values are those of sdk/voice/buffer.go, which gives the reasons.
export const maxWaiting = 256;
const maxLate = 120 * millisecond;
const maxEarly = 1000 * millisecond;
const outOfStepFor = 200 * millisecond;
const memory = 10_000 * millisecond;
const concealStep = 20 * millisecond;
const maxConcealed = 80 * millisecond;
const stretchShare = 100;
const skipExcess = 20 * millisecond;
const skipSpacing = 2;
const never = -Infinity;

/** The next stretch of one speaker's audio. */
export interface Step {
  action: "silence" | "decode" | "repair" | "conceal" | "skip";
  packet?: Bytes;
  /** How much audio the action gives, and how long that must be resampled to last. */
  samples: number;
  play: number;
}

interface Waiting extends Frame {
  /** The timestamp, unwrapped. */
  at: number;
  samples: number;
}

/** The jitter buffer of one speaker. It is handed the time, in samples on the listener's clock. */
export class JitterBuffer {
  readonly stats = { decoded: 0, repaired: 0, concealed: 0, skipped: 0, dropped: 0 };
  /** Whether the last step was part of a stretch of speech that goes on. */
  speaking = false;
  readonly #canRepair: boolean;
  readonly #delay = new Delay();
  readonly #waiting: Waiting[] = [];
  #newest = 0;
  #next = never;
  #concealed = 0;
  #sinceSkip = 0;
  #arrivedAt = never;
  #outOfStepSince = never;
  #stalledAt = never;
  #chasesStalls = false;
  #lostAt = never;
  #repairAt = never;
  #repairLead = 0;

  /** For a decoder that cannot repair, it neither asks for that nor adds the delay that it takes. */
  constructor({ canRepair }: { canRepair: boolean }) {
    this.#canRepair = canRepair;
  }

  /** Whether every step will be silence until the next push. */
  get idle(): boolean {
    return !this.speaking && this.#waiting.length === 0;
  }

  push(now: number, pushed: Frame): void {
    const frame = { ...pushed, at: this.#newest + ((pushed.timestamp - this.#newest) | 0), samples: samplesOf(pushed.packet) };
    if (!this.#isInStep(now, frame)) {
      this.stats.dropped++;
      return;
    }
    this.#delay.add(now - frame.at);
    this.#arrivedAt = now;
    this.#newest = frame.at;
    if (this.#repairs(frame)) {
      this.#repairAt = now;
      this.#repairLead = frame.samples;
    }
    const waiting = this.#waiting;
    const place = waiting.findLastIndex(({ at }) => at < frame.at) + 1;
    if (waiting[place]?.at === frame.at || this.#hasPassed(frame) || waiting.length === maxWaiting) this.stats.dropped++;
    else waiting.splice(place, 0, frame);
  }

  /** Returns the step that begins now. Call it again once that has played. */
  pull(now: number): Step {
    const waiting = this.#waiting;
    while (waiting[0] && this.#hasPassed(waiting[0])) this.#dropFirst();
    let [first] = waiting;
    const gap = first ? first.at - this.#next : longestPacket + 1;
    if (gap >= shortestFrame && (this.#concealed >= maxConcealed || first?.start)) this.speaking = false;
    if (this.speaking) return first && gap < shortestFrame ? this.#decode(now, first) : this.#fill(now, gap);
    if (!first) return silence(shortestFrame);
    // A silence can be any length, so this is where the delay changes at once. Speech that has broken off goes on from the present.
    while (waiting[1] && !first.start && waiting[1].at + this.#target(now) <= now) {
      first = waiting[1];
      this.#dropFirst();
    }
    const wait = Math.min(first.at + this.#target(now) - now, shortestFrame);
    return wait > 0 ? silence(wait) : this.#decode(now, first);
  }

  /** Starts afresh where a frame shows that the sender's clock or the path has changed. */
  #isInStep(now: number, frame: Waiting): boolean {
    if (this.#delay.isEmpty || now - this.#arrivedAt > memory) return this.#restart();
    const late = now - frame.at - this.#target(now);
    if (late >= -maxEarly && late <= maxLate) {
      this.#outOfStepSince = never;
      return true;
    }
    if (this.#outOfStepSince === never) {
      this.#chasesStalls = now - this.#stalledAt <= memory;
      this.#outOfStepSince = this.#stalledAt = now;
    }
    const stalled = late > 0 && late <= maxJitter;
    if ((now - this.#outOfStepSince >= outOfStepFor && !(stalled && this.#chasesStalls)) || (frame.start && !stalled)) return this.#restart();
    return stalled && (this.#chasesStalls || frame.start);
  }

  #restart(): true {
    this.#delay.forget();
    this.stats.dropped += this.#waiting.splice(0).length;
    this.speaking = false;
    this.#next = this.#outOfStepSince = never;
    return true;
  }

  #target(now: number): number {
    return this.#delay.target + (now - this.#lostAt <= memory && now - this.#repairAt <= memory ? this.#repairLead : 0);
  }

  #hasPassed({ at }: Waiting): boolean {
    return at <= this.#next - shortestFrame;
  }

  #repairs({ packet }: Waiting): boolean {
    return this.#canRepair && hasRepair(packet);
  }

  #dropFirst(): void {
    this.#waiting.shift();
    this.stats.dropped++;
  }

  #decode(now: number, { at, samples, packet, end }: Waiting): Step {
    this.#waiting.shift();
    this.speaking = !end;
    this.#next = at + samples;
    this.#concealed = 0;
    const excess = now - at - this.#target(now);
    if (excess >= samples + skipExcess && this.#sinceSkip >= skipSpacing && !end && this.#waiting[0]?.at === this.#next) {
      this.stats.skipped++;
      this.#sinceSkip = 0;
      return { action: "skip", packet, samples, play: 0 };
    }
    this.stats.decoded++;
    this.#sinceSkip = Math.min(this.#sinceSkip + 1, skipSpacing);
    const stretch = Math.abs(excess) > millisecond ? Math.sign(excess) * Math.floor(samples / stretchShare) : 0;
    return { action: "decode", packet, samples, play: samples - stretch };
  }

  /** Stands in for a frame that has not come. */
  #fill(now: number, gap: number): Step {
    const [after] = this.#waiting;
    const early = now - this.#next < this.#target(now) - concealStep / 2; // then it may yet come, and waiting lengthens the delay
    if (after) this.#lostAt = now; // or else the speaker may only have stopped
    if (after?.samples === gap && this.#repairs(after)) {
      this.stats.repaired++;
      this.#next += gap;
      this.#concealed = 0;
      return { action: "repair", packet: after.packet, samples: gap, play: gap };
    }
    const samples = Math.min(gap - (gap % shortestFrame), concealStep);
    if (!early) this.#next += samples;
    this.stats.concealed++;
    this.#concealed += samples;
    return { action: "conceal", samples, play: samples };
  }
}

function silence(samples: number): Step {
  return { action: "silence", samples, play: samples };
}
