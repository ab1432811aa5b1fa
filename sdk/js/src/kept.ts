import { protocolError } from "./error.js";
import type { Peer } from "./peer.js";
import { Queue } from "./queue.js";
import type { Bytes } from "./types.js";
import { costOf, type Data, numberStep } from "./wire/frames.js";

/** How much is kept of what a relay has received. Past it the oldest goes, and whoever then lacks that sees a gap. */
const keptRoom = 8 << 20;

interface KeptMessage {
  serial: number;
  payload: Bytes;
  /** Its number as a broadcast, or each recipient's number for it. */
  numbers: number | Map<Peer, number>;
  /** The count of messages in this membership, up to the last that carried it. */
  carriedBy: number;
}

/** A whole reliable message as it goes to the relay, on whichever channel. */
export type Transmission = Pick<Data, "seq" | "broadcasts" | "notice" | "route" | "payload">;

/** Numbers a pipe's reliable messages, and keeps each until all its recipients have it. */
export class Kept {
  /** The number of the last broadcast. */
  broadcasts = 0;
  /** The cost of the messages that have yet to reach a relay once. */
  backlog = 0;
  /** How many messages have been given up before they were confirmed. */
  lost = 0;

  readonly #messages = new Queue<KeptMessage>();
  #bytes = 0;
  /** Messages that went for want of room, which the relay may yet confirm. */
  #evicted: { serial: number; count: number; carriedBy: number } | undefined;
  readonly #unreceived = new Queue<{ transmission: Transmission; backlog: number }>();
  /** How far each member has been sent its messages again in this membership. The relay holds that copy for it. */
  #replayed = new WeakMap<Peer, number>();
  #received = 0;
  #delivered = 0;
  #write: ((transmission: Transmission) => void) | undefined;

  constructor(private readonly missing: ReadonlySet<Peer>) {}

  get unconfirmed(): number {
    return this.#messages.length + (this.#evicted?.count ?? 0);
  }

  /** The serial of the first message that is not confirmed. */
  get oldest(): number | undefined {
    return (this.#evicted ?? this.#messages.first)?.serial;
  }

  /** Goes on with a new channel, from the relay's count of messages and of the next one's bytes. */
  attach(received: number, offset: number, write: (transmission: Transmission, offset?: number) => void): void {
    this.#noteReceived(received);
    if (offset > 0 && offset >= (this.#unreceived.first?.transmission.payload.length ?? 0)) {
      throw protocolError("the relay claims bytes that were never sent");
    }
    this.#write = write;
    for (const { transmission } of this.#unreceived) {
      write(transmission, offset);
      offset = 0;
    }
  }

  /** Discards all that concerned the old membership. Only `sync` will send its messages again. */
  changeMembership(): void {
    this.lost += this.#evicted?.count ?? 0;
    this.#evicted = undefined;
    this.#unreceived.drain();
    this.#replayed = new WeakMap();
    this.backlog = this.#received = this.#delivered = 0;
    for (const message of this.#messages) message.carriedBy = 0;
  }

  /** Gives up every message. */
  abandon(): void {
    this.changeMembership();
    this.lost += this.#messages.drain().length;
    this.#bytes = 0;
  }

  /** Sends a message to some members, or to all. */
  send(serial: number, payload: Bytes, to: readonly Peer[] | undefined): void {
    const numbers = to ? new Map(to.map((peer) => [peer, (peer.addressed += numberStep)])) : (this.broadcasts += numberStep);
    const message = { serial, payload, numbers, carriedBy: 0 };
    this.#messages.push(message);
    this.#bytes += costOf(payload);
    if (typeof numbers === "number") message.carriedBy = this.#transmit({ seq: numbers, route: [], payload }, costOf(payload));
    else this.#sendToList(message, to ?? [], costOf(payload));
    this.release();
  }

  /** Sends members who have come from another membership all that they are owed, and then a Sync. */
  sync(peers: readonly Peer[]): void {
    if (peers.length === 0) return;
    for (const message of this.#messages) {
      const lacking = peers.filter((peer) => message.serial > (this.#replayed.get(peer) ?? -1));
      for (const peer of lacking) this.#replayed.set(peer, message.serial);
      this.#sendToList(message, lacking, 0);
    }
    const route = peers.flatMap(({ id, addressed }) => [id, addressed]);
    this.#transmit({ notice: true, seq: 0, broadcasts: this.broadcasts, route, payload: new Uint8Array() }, 0);
  }

  acknowledge(received: number, delivered: number): void {
    this.#noteReceived(received);
    if (delivered > received) throw protocolError("the relay claims to have delivered more than it has received");
    this.#delivered = Math.max(this.#delivered, delivered);
    this.release();
  }

  /** Lets go of the oldest messages, while they are confirmed or there is no room. */
  release(): void {
    if (this.#evicted && this.#evicted.carriedBy <= this.#delivered) this.#evicted = undefined;
    for (let message = this.#messages.first; message; message = this.#messages.first) {
      const { serial, carriedBy } = message;
      const owed = this.#isOwedToMissing(message);
      if ((owed || carriedBy > this.#delivered) && this.#bytes - this.backlog <= keptRoom) return;
      if (owed) {
        this.lost++;
      } else if (carriedBy > this.#delivered) {
        this.#evicted ??= { serial, count: 0, carriedBy };
        this.#evicted.count++;
        this.#evicted.carriedBy = Math.max(this.#evicted.carriedBy, carriedBy);
      }
      this.#messages.shift();
      this.#bytes -= costOf(message.payload);
    }
  }

  #isOwedToMissing(message: KeptMessage): boolean {
    for (const peer of this.missing) if (!peer.noReplay && numberFor(peer, message) !== undefined) return true;
    return false;
  }

  #sendToList(message: KeptMessage, peers: readonly Peer[], backlog: number): void {
    const route = peers.flatMap((peer) => {
      const number = numberFor(peer, message);
      return number === undefined || peer.id === 0 ? [] : [peer.id, number];
    });
    if (route.length > 0) message.carriedBy = this.#transmit({ seq: 0, broadcasts: 0, route, payload: message.payload }, backlog);
  }

  /** Returns how many messages the membership has had, with this one. */
  #transmit(transmission: Transmission, backlog: number): number {
    this.#unreceived.push({ transmission, backlog });
    this.backlog += backlog;
    this.#write?.(transmission);
    return this.#received + this.#unreceived.length;
  }

  #noteReceived(received: number): void {
    if (received < this.#received || received > this.#received + this.#unreceived.length) {
      throw protocolError(`the relay claims ${received} messages, which is more than were sent or fewer than before`);
    }
    for (; this.#received < received; this.#received++) this.backlog -= this.#unreceived.shift()?.backlog ?? 0;
  }
}

/** Returns undefined if the member is not owed the message. */
function numberFor(peer: Peer, { numbers }: KeptMessage): number | undefined {
  if (typeof numbers !== "number") return numbers.get(peer);
  return numbers > peer.owedAfter ? numbers : undefined;
}
