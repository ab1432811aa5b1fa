// Bytes handed to a transport can be neither withdrawn nor overtaken, so only a little may be in flight, and the rest
// waits in the outbox. Pings mark places in the flow, and their pongs show the rate of delivery and the queue.
import { Queue } from "../queue.js";
import { StreamWindow } from "./window.js";

// Times are in milliseconds, and rates in bytes for each.
const reliableAllowance = 80;
const unreliableAllowance = 160;
/** The queueing delay from which the measured rate is taken as all that the link has. */
const fullQueue = 40;
/** What a link is trusted with unmeasured: several voices. */
const minRate = 32;
/** Forgets a rate that is not in use, but not between a video's keyframes. */
const rateHalfLife = 2000;
const maxFlight = 8 << 20;
const maxMarks = 128;
const markBytes = 2048;
const markInterval = 100;

/** Bytes of each kind of data. */
export interface Amounts {
  unreliable: number;
  reliable: number;
  stream: number;
}

const total = ({ unreliable, reliable, stream }: Amounts): number => unreliable + reliable + stream;

interface Mark {
  id: number;
  at: number;
  sent: Amounts;
  /** What had been acknowledged by then, and when. */
  acked: number;
  ackedAt: number;
}

/** The least of the last 5 to 10 seconds' values, so that a longer path or a drifting clock is followed. */
class RecentLeast {
  #before = Infinity;
  #current = Infinity;
  #since = 0;

  /** While `keep` is set nothing is forgotten. */
  add(now: number, value: number, keep: boolean): number {
    if (keep) this.#since = now;
    if (now - this.#since > 5000) [this.#before, this.#current, this.#since] = [this.#current, Infinity, now];
    this.#current = Math.min(this.#current, value);
    return Math.min(this.#before, this.#current);
  }
}

/** Decides how much data may be on its way. It has no clock. */
export class Flight {
  /** The smoothed round trip, or 0 before the first pong. */
  rtt = 0;
  /** How long the last ping waited on its way out. */
  queue = 0;

  readonly #sent: Amounts = { unreliable: 0, reliable: 0, stream: 0 };
  #acked: Amounts = { ...this.#sent };
  #ackedAt = 0;
  readonly #marks = new Queue<Mark>();
  #last: Mark = { id: 0, at: -Infinity, sent: this.#acked, acked: 0, ackedAt: 0 };
  #rate = minRate;
  /** The round trip, less any queue of ours. */
  #base = 100;
  readonly #leastOut = new RecentLeast();
  readonly #window = new StreamWindow();

  #limit(allowance: number): number {
    return Math.min(this.#rate * (this.#base + allowance), maxFlight);
  }

  /** What the next batch may hold. Batches are a fraction of each limit, so that marks fall between them. */
  budget(): Amounts {
    const reliable = this.#sent.reliable - this.#acked.reliable;
    const messages = reliable + this.#sent.unreliable - this.#acked.unreliable;
    const limit = this.#limit(reliableAllowance);
    const batch = Math.min(Math.max(limit / 4, 1024), 64 << 10);
    const streamRoom = this.#window.size - (this.#sent.stream - this.#acked.stream);
    const burst = this.#window.burst(this.#base);
    return {
      // Reliable data beyond its limit, as when the rate has just fallen, must not silence voice.
      unreliable: Math.min(this.#limit(unreliableAllowance) - messages + Math.max(reliable - limit, 0), batch),
      // Reliable data keeps a quarter of its limit whatever else flows.
      reliable: Math.min(Math.max(limit - messages, limit / 4 - reliable), batch),
      stream: streamRoom >= burst / 2 ? Math.min(streamRoom, burst) : 0,
    };
  }

  wrote(now: number, taken: Amounts): void {
    if (total(this.#sent) === total(this.#acked)) this.#ackedAt = now; // idle time says nothing about the rate
    this.#sent.unreliable += taken.unreliable;
    this.#sent.reliable += taken.reliable;
    this.#sent.stream += taken.stream;
  }

  /** Whether a ping should follow what was just written. Blocked says that more is waiting for room. */
  wantsMark(now: number, blocked: boolean): boolean {
    const unmarked = total(this.#sent) - total(this.#last.sent);
    return (
      this.#sent.stream > this.#last.sent.stream ||
      unmarked >= this.#limit(unreliableAllowance) / 3 ||
      (unmarked >= markBytes && now - this.#last.at >= markInterval) ||
      (blocked && (unmarked >= 1024 || this.#marks.length === 0))
    );
  }

  /** Numbers a ping, unless too many are unanswered. */
  mark(now: number): number | undefined {
    if (this.#marks.length === maxMarks) return undefined;
    this.#last = { id: this.#last.id + 1, at: now, sent: { ...this.#sent }, acked: total(this.#acked), ackedAt: this.#ackedAt };
    this.#marks.push(this.#last);
    return this.#last.id;
  }

  /** The age of the oldest unanswered ping. */
  overdue(now: number): number {
    return now - (this.#marks.first?.at ?? now);
  }

  /** Takes a pong with the relay's time, and returns false if it names no ping that is waiting. */
  answered(now: number, id: number, readAt: number): boolean {
    let mark = this.#marks.shift();
    while (mark && mark.id < id) mark = this.#marks.shift();
    if (mark?.id !== id) return false;

    // Only the way out is judged, so neither a download nor a busy page passes for a queue of ours.
    const [rtt, out] = [now - mark.at, readAt - mark.at];
    // Messages that fill the link keep a queue standing, which must not pass for a longer path.
    const messages = this.#sent.reliable + this.#sent.unreliable - this.#acked.reliable - this.#acked.unreliable;
    this.queue = Math.min(out - this.#leastOut.add(now, out, messages >= this.#limit(fullQueue)), rtt);
    const gain = this.rtt === 0 ? 1 : 1 / 8;
    this.rtt += (Math.max(rtt, 0.01) - this.rtt) * gain;
    this.#base += (rtt - this.queue - this.#base) * gain;

    const latest = (total(mark.sent) - mark.acked) / Math.max(now - mark.ackedAt, 1);
    const remembered = this.queue >= fullQueue ? 0 : this.#rate * 2 ** (-(now - this.#ackedAt) / rateHalfLife);
    this.#rate = Math.max(latest, remembered, minRate);
    if (mark.sent.stream > this.#acked.stream) {
      this.#window.observe({
        now, sentAt: mark.at, queue: this.queue, base: this.#base,
        delivered: mark.sent.stream - this.#acked.stream, inFlight: this.#sent.stream - this.#acked.stream,
      });
    }
    [this.#acked, this.#ackedAt] = [mark.sent, now];
    return true;
  }
}
