// Streams that are at the same offset of the same content go in one frame. internal/engine/outbox/share.go has the rules.
import type { Bytes } from "./types.js";
import { encode, maxSharedStreams } from "./wire/frames.js";

/** A stream may hold others back for the first of these, and for a third of the time since, saving up to the second. */
const [firstPatience, maxPatience] = [250, 3000];
/** Ends a wait when windows are too small to show who is held back. */
const maxStall = 2000;
/** A stream that has yet to start waits for others that are just behind, as they are after a failover. */
const [catchUpBytes, catchUpTime] = [2 << 20, 5000];

/** The outgoing half of a stream. */
export interface Sharer {
  readonly id: number;
  readonly canSend: boolean;
  /** Whether the relay is running out of data for it. */
  readonly idle: boolean;
  nextPart(room: number): Bytes;
  advance(size: number): void;
  schedule(): void;
}

/** A stream's place in its content. */
class Place {
  #patience = firstPatience;
  #earnedAt = performance.now();
  /** When others began to wait for it, and when that began to cost them. */
  #stalledAt: number | undefined;
  #holdingAt: number | undefined;
  startBy = this.#earnedAt + catchUpTime;

  constructor(
    readonly stream: Sharer,
    readonly content: string,
    public offset: number,
  ) {}

  /** Notes that others wait for the stream, and returns when they stop. */
  stall(now: number, holding: boolean): number {
    this.#stalledAt ??= now;
    if (holding && this.#holdingAt === undefined) {
      this.#patience = Math.min(this.#patience + (now - this.#earnedAt) / 3, maxPatience);
      this.#holdingAt = this.#earnedAt = now;
    }
    return this.#holdingAt === undefined ? this.#stalledAt + maxStall : this.#holdingAt + this.#patience;
  }

  endStall(now: number): void {
    this.#patience -= now - (this.#holdingAt ?? now);
    this.#stalledAt = this.#holdingAt = undefined;
  }
}

/** The streams of one pipe that have named their content. */
export class Sharers {
  readonly #places = new Map<Sharer, Place>();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #due = Infinity;

  add(stream: Sharer, content: string, offset: number): boolean {
    if (this.has(stream)) return false;
    this.#places.set(stream, new Place(stream, content, offset));
    return true;
  }

  has(stream: Sharer): boolean {
    return this.#places.has(stream);
  }

  remove(stream: Sharer): void {
    if (this.#places.delete(stream)) this.#scheduleAll();
  }

  /**
   * Returns a stream's next part, for all that are at its offset, or undefined if it must wait. Each of them has a turn,
   * so a group's share of the link follows its size.
   */
  take(stream: Sharer, now: number, room: number): Bytes | undefined {
    const at = this.#places.get(stream);
    if (!at) return undefined;
    const [group, laggards, waits]: [Place[], Place[], number[]] = [[at], [], []];
    for (const other of this.#places.values()) {
      const ahead = other.offset - at.offset;
      if (other === at || other.content !== at.content || ahead < -catchUpBytes) continue;
      if (ahead > 0) room = Math.min(room, ahead); // so that they meet
      else if (ahead < 0) waits.push(at.startBy);
      else if (!other.stream.canSend) laggards.push(other);
      else if (group.length < maxSharedStreams) group.push(other);
    }
    const idle = group.some((member) => member.stream.idle);
    for (const member of group) member.endStall(now);
    for (const laggard of laggards) waits.push(laggard.stall(now, idle));
    const until = Math.min(...waits.filter((limit) => limit > now));
    if (until < Infinity) {
      this.#wakeBy(now, until);
      return undefined;
    }
    for (const laggard of laggards) laggard.endStall(now);

    const payload = stream.nextPart(Math.min(...group.map((member) => member.stream.nextPart(room).length)));
    for (const member of group) {
      member.offset += payload.length;
      member.startBy = 0;
      member.stream.advance(payload.length);
      if (member !== at) member.stream.schedule();
    }
    const streams = group.map((member) => member.stream.id).sort((a, b) => a - b);
    return encode(group.length > 1 ? { type: "sharedData", streams, payload } : { type: "streamData", stream: stream.id, payload });
  }

  #wakeBy(now: number, due: number): void {
    if (due >= this.#due) return;
    clearTimeout(this.#timer);
    this.#due = due;
    this.#timer = setTimeout(() => this.#scheduleAll(), Math.ceil(due - now));
  }

  #scheduleAll(): void {
    clearTimeout(this.#timer);
    this.#due = Infinity;
    for (const stream of this.#places.keys()) stream.schedule();
  }
}
