import type { Connection } from "./connection.js";
import type { Transmission } from "./kept.js";
import { ReliableLane, UnreliableLane } from "./link/lanes.js";
import type { Membership, Message } from "./membership.js";
import type { Bytes } from "./types.js";
import { canCount, canHaveRoles, costOf, type Data, encode, maxDatagramSize, maxPacketPayload } from "./wire/frames.js";

/** How long small sequenced messages take the path of a large one, which as datagrams they would overtake. */
const followTime = 1000;

/** Numbers and addresses one channel's messages, and queues them. */
export class Sender {
  readonly reliable: ReliableLane;
  /** Whether reliable messages have gone to a relay with no resumption, where only the end of a leave confirms them. */
  unconfirmed = false;

  readonly #small: UnreliableLane;
  readonly #large: UnreliableLane;
  // A member's number for a message is the broadcasts so far plus the messages addressed to that member, so that it
  // sees no gap for what went to others.
  readonly #broadcasts = { unreliable: 0, sequenced: 0 };
  readonly #counted = { unreliable: 0, sequenced: 0 };
  #largeAt = -Infinity;

  constructor(
    private readonly membership: Membership,
    private readonly connection: Connection,
    private readonly channel: number,
  ) {
    const { outbox } = connection;
    this.#small = new UnreliableLane(outbox, "small");
    this.#large = new UnreliableLane(outbox, "large");
    this.reliable = new ReliableLane(outbox, (payload) => {
      if (!membership.resumable) this.#refund(payload);
    });
  }

  /** The cost of a reliable message must have been added to what the membership has queued. */
  send({ data: payload, delivery, to, level, serial }: Message): void {
    const { channel, connection, membership } = this;
    const members = [...new Set(to)].flatMap((player) => membership.roster.members.get(player) ?? []);
    if (delivery === "reliable" && membership.resumable) {
      membership.kept.send(serial, payload, to && members);
      this.#refund(payload);
      return;
    }
    const peers = members.filter((peer) => peer.number !== 0);
    const route = peers.map((peer) => peer.number);
    const data: Data = { type: "data", channel, delivery, more: false, large: false, seq: 0, route, payload };
    if (delivery !== "reliable" && (connection.capabilities ?? 0) & canHaveRoles) data.level = level;
    if (to && route.length === 0) {
      if (delivery === "reliable") this.#refund(payload);
    } else if (delivery === "reliable") {
      this.unconfirmed = true;
      this.reliable.push(data);
    } else if (to && (connection.capabilities ?? 0) & canCount) {
      const counts = peers.flatMap((peer) => [peer.number, ++peer.unreliable.addressed[delivery]]);
      this.#sendUnreliable({ ...data, seq: ++this.#counted[delivery], broadcasts: this.#broadcasts[delivery], route: counts });
    } else {
      this.#sendUnreliable({ ...data, seq: ++this.#broadcasts[delivery] });
    }
  }

  transmit(transmission: Transmission, offset?: number): void {
    this.reliable.push({ type: "data", channel: this.channel, delivery: "reliable", more: false, large: false, ...transmission }, offset);
  }

  clear(): void {
    this.#small.clear();
    this.#large.clear();
    const unsent = this.reliable.clear();
    if (unsent > 0 && !this.membership.resumable) this.connection.outbox.countDrop("pipe_closed", unsent);
  }

  #sendUnreliable(data: Data): void {
    const now = performance.now();
    const large = data.payload.length > maxPacketPayload;
    if (large && data.delivery === "sequenced") this.#largeAt = now;
    if (large || (data.delivery === "sequenced" && now - this.#largeAt < followTime)) {
      this.#large.push(now, { ...data, large: true });
    } else {
      for (const piece of fitPackets(data)) this.#small.push(now, piece);
    }
  }

  #refund(payload: Bytes): void {
    this.membership.queued -= costOf(payload);
    this.membership.freed.notify();
  }
}

/** Repeats a message for each stretch of its list that fits a packet beside it. */
function fitPackets(data: Data): Data[] {
  const fields = data.broadcasts === undefined ? 1 : 2;
  if (data.route.length <= fields || encode(data).length <= maxDatagramSize) return [data];
  const half = ((data.route.length / fields) >> 1) * fields;
  return [data.route.slice(0, half), data.route.slice(half)].flatMap((route) => fitPackets({ ...data, route }));
}
