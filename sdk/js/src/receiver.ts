import { protocolError } from "./error.js";
import type { Outbox } from "./link/outbox.js";
import type { Membership } from "./membership.js";
import { isHidden } from "./page.js";
import type { Peer } from "./peer.js";
import { Queue } from "./queue.js";
import { fromUTF8 } from "./wire/fields.js";
import { type Data, maxReliableSize, maxUnreliableSize, partOverhead } from "./wire/frames.js";

/** The reliable data that may be on its way to one pipe. */
export const receiveWindow = 512 << 10;
// A datagram can overtake the news of its sender's join. It is held for that news, but not for long.
const maxEarly = 256;
const maxEarlyWait = 400;
/** How long an Ack may wait for others to join it, or for a frame to go with. */
const ackDelay = 40;

/** What a receiver needs to know of its channel. */
interface ChannelState {
  readonly number: number;
  readonly live: boolean;
  mayIntroduce(number: number): boolean;
}

/** Turns one channel's Data into events, and returns credit and acknowledgements for it. */
export class Receiver {
  readonly #early = new Queue<{ data: Data; at: number }>();
  #owed = 0;
  /** How much the game had taken when credit was last returned. */
  #repaidAt = 0;
  #ackDue = false;

  constructor(
    private readonly membership: Membership,
    private readonly outbox: Outbox,
    private readonly channel: ChannelState,
  ) {}

  receive(data: Data): void {
    if (data.delivery === "reliable") {
      this.#receiveReliable(data);
      return;
    }
    const [number] = data.route;
    if (number === undefined) throw protocolError("Data from a relay must name its sender");
    const from = this.channel.live ? this.membership.roster.byNumber.get(number) : undefined;
    const payload = data.large ? from?.unreliable.large.add(data, maxUnreliableSize) : data.payload.slice();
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
    this.outbox.control({ type: "credit", channel: this.channel.number, bytes });
    this.#owed -= bytes;
    this.#repaidAt = kept.taken;
  }

  #receiveReliable(part: Data): void {
    const { resumable, roster } = this.membership;
    this.#owed += part.payload.length + partOverhead;
    if (!this.channel.live) throw protocolError("reliable data came before Joined");
    if (this.#owed > receiveWindow) throw protocolError("reliable data came without credit");
    if (part.notice && !resumable) throw protocolError("a notice came from a relay with no resumption");
    const from = roster.byId.get(part.route[0] ?? 0);
    if (part.notice && part.broadcasts === undefined) this.membership.emit({ type: "gap", from: fromUTF8.decode(part.payload) });
    else if (from) this.#receiveFrom(from, part);
    else throw protocolError("reliable data came before its sender's join");
    if (resumable && !part.more) this.#acknowledge();
    this.repay();
  }

  #receiveFrom(from: Peer, part: Data): void {
    const payload = from.reliable.add(part, maxReliableSize);
    if (!payload) return;
    const outcome = part.notice || part.seq === 0 ? undefined : from.received?.take(part.seq);
    if (outcome === "afterLoss" || (part.notice && from.received?.sync(part.broadcasts ?? 0, part.seq))) {
      this.membership.emit({ type: "gap", from: from.player });
    }
    if (!part.notice && outcome !== "repeat") this.#deliver(from, { ...part, seq: 0, payload });
  }

  /** A hidden tab's timers may be a minute late, so there it does not wait. A Pong takes it along in any case. */
  #acknowledge(): void {
    this.outbox.acknowledge(this.channel.number, ++this.membership.received);
    if (isHidden()) {
      this.outbox.onWaiting?.();
    } else if (!this.#ackDue) {
      this.#ackDue = true;
      setTimeout(() => {
        this.#ackDue = false;
        this.outbox.onWaiting?.();
      }, ackDelay);
    }
  }

  #receiveWhole(data: Data, at: number): void {
    const [number = 0] = data.route;
    const from = this.membership.roster.byNumber.get(number);
    if (!this.channel.live || (!from && this.channel.mayIntroduce(number))) {
      this.#early.push({ data, at });
      if (this.#early.length > maxEarly && this.#early.shift()) this.outbox.countDrop("backlog");
    } else if (!from) {
      this.outbox.countDrop("pipe_closed");
    } else if (data.delivery === "sequenced" && data.seq <= from.unreliable.lastSequenced) {
      this.outbox.countDrop("superseded");
    } else {
      if (data.delivery === "sequenced") from.unreliable.lastSequenced = data.seq;
      this.#deliver(from, data);
    }
  }

  #deliver(from: Peer, { payload, delivery, seq }: Data): void {
    const { blocked, inbox } = this.membership;
    if (blocked.has(from.player)) {
      this.outbox.countDrop("blocked"); // it was on its way before the relay heard of the block
      return;
    }
    const tally = delivery === "reliable" ? undefined : from.unreliable.tallies[delivery];
    const displaced = inbox.push({ type: "message", from: from.player, data: payload, delivery, seq, missed: 0 }, tally);
    for (let n = 0; n < displaced; n++) this.outbox.countDrop("backlog");
  }
}
