import { protocolError } from "./error.js";
import type { Outbox } from "./link/outbox.js";
import type { Membership } from "./membership.js";
import { Queue } from "./queue.js";
import type { Peer, Roster } from "./roster.js";
import { type Data, maxReliableSize, maxUnreliableSize, partOverhead } from "./wire/frames.js";

/** The reliable data that may be on its way to one pipe. */
export const receiveWindow = 512 << 10;
// A datagram can overtake the news of its sender's join. It is held for that news, but not for long.
const maxEarly = 256;
const maxEarlyWait = 400;

/** Turns one channel's Data into events, and returns credit for it. */
export class Receiver {
  readonly #early = new Queue<{ data: Data; at: number }>();
  #owed = 0;
  /** How much the game had taken when credit was last returned. */
  #repaidAt = 0;

  constructor(
    private readonly membership: Membership,
    private readonly outbox: Outbox,
    private readonly channel: number,
    private readonly roster: Roster,
  ) {}

  receive(data: Data): void {
    const [number] = data.route;
    if (number === undefined) throw protocolError("Data from a relay must name its sender");
    const from = this.roster.get(number);
    if (data.delivery === "reliable") {
      this.#receiveReliable(from, data);
      return;
    }
    const payload = data.large ? from?.large.add(data, maxUnreliableSize) : data.payload.slice();
    if (payload) this.#receiveWhole({ ...data, payload }, performance.now());
  }

  /** Tries each held message again. */
  releaseEarly(): void {
    for (const { data, at } of this.#early.drain()) {
      if (performance.now() - at <= maxEarlyWait) this.#receiveWhole(data, at);
      else this.outbox.countDrop("stale");
    }
  }

  /** Returns credit: all of it, or only what the game has read if it is behind. */
  repay(): void {
    const { full, kept } = this.membership.inbox;
    // The relay judges a receiver by its credit, so when the game is behind that must follow its reading closely.
    const [bytes, lump] = full ? [Math.min(this.#owed, kept.taken - this.#repaidAt), 4096] : [this.#owed, receiveWindow / 16];
    if (bytes < lump) return;
    this.outbox.control({ type: "credit", channel: this.channel, bytes });
    this.#owed -= bytes;
    this.#repaidAt = kept.taken;
  }

  #receiveReliable(from: Peer | undefined, part: Data): void {
    this.#owed += part.payload.length + partOverhead;
    if (!from || !this.roster.live) throw protocolError("reliable data came before its sender's join");
    if (this.#owed > receiveWindow) throw protocolError("reliable data came without credit");
    const payload = from.reliable.add(part, maxReliableSize);
    if (payload) this.#deliver(from, { ...part, payload });
    this.repay();
  }

  #receiveWhole(data: Data, at: number): void {
    const [number = 0] = data.route;
    const from = this.roster.get(number);
    if (!this.roster.live || number > this.roster.newest) {
      this.#early.push({ data, at });
      if (this.#early.length > maxEarly && this.#early.shift()) this.outbox.countDrop("backlog");
    } else if (!from) {
      this.outbox.countDrop("pipe_closed");
    } else if (data.delivery === "sequenced" && data.seq <= from.lastSequenced) {
      this.outbox.countDrop("superseded");
    } else {
      if (data.delivery === "sequenced") from.lastSequenced = data.seq;
      this.#deliver(from, data);
    }
  }

  #deliver(from: Peer, { payload, delivery, seq }: Data): void {
    const { blocked, inbox } = this.membership;
    if (blocked.has(from.player)) {
      this.outbox.countDrop("blocked"); // it was on its way before the relay heard of the block
      return;
    }
    const tally = delivery === "reliable" ? undefined : from.tallies[delivery];
    const displaced = inbox.push({ type: "message", from: from.player, data: payload, delivery, seq, missed: 0 }, tally);
    for (let n = 0; n < displaced; n++) this.outbox.countDrop("backlog");
  }
}
