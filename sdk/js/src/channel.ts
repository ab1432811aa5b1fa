import { Deferred } from "./async.js";
import type { Connection } from "./connection.js";
import { CulvertError, protocolError } from "./error.js";
import type { PipeEvent } from "./events.js";
import type { Membership } from "./membership.js";
import { Receiver } from "./receiver.js";
import { Peer, Roster } from "./roster.js";
import { Sender } from "./sender.js";
import { StreamEnd } from "./stream.js";
import type { Permissions } from "./types.js";
import type { ChannelFrame, Join, StreamOpen } from "./wire/frames.js";

/** Far above what credit lets in, so only joins and leaves that nobody reads can reach it. */
const maxKeptEvents = 1 << 16;
const maxOffers = 256;
const maxStreams = 512;

/** One join of a pipe on one connection. A pipe takes a new one each time it reconnects. */
export class Channel {
  readonly ended = new Deferred<CulvertError>();
  readonly number: number;
  readonly roster = new Roster();
  readonly streams = new Set<StreamEnd>();
  readonly receiver: Receiver;
  readonly sender: Sender;
  /** Undefined until it has joined. */
  renewal: string | undefined;
  #ownMember = 0;

  constructor(
    readonly membership: Membership,
    readonly connection: Connection,
    join: Omit<Join, "type" | "channel">,
  ) {
    this.number = connection.addChannel(this);
    this.receiver = new Receiver(membership, connection.outbox, this.number, this.roster);
    this.sender = new Sender(membership, connection, this.number);
    connection.outbox.control({ type: "join", channel: this.number, ...join });
  }

  /** The first cause stands. */
  end(cause: CulvertError): void {
    if (this.ended.settled) return;
    this.ended.resolve(cause);
    if (this.roster.live) {
      this.roster.live = false;
      const confirmed = cause.reason === "left" && cause.remote;
      if (this.sender.unconfirmed && !confirmed) this.membership.gap = cause;
    }
    this.sender.clear();
    for (const stream of this.streams) stream.fail(cause);
    this.membership.freed.notify();
  }

  openStream(to: Peer, label: string): StreamEnd {
    const opening: StreamOpen = {
      type: "streamOpen", channel: this.number, stream: this.connection.nextStreamNumber(), member: to.number, label,
    };
    if (this.connection.streams.size >= maxStreams) {
      throw new CulvertError("limit_reached", `a connection holds at most ${maxStreams} streams: close some`);
    }
    this.connection.outbox.control(opening);
    return this.#addStream(opening, to.player);
  }

  handle(frame: ChannelFrame): void {
    if (this.ended.settled) return;
    switch (frame.type) {
      case "data":
        return this.receiver.receive(frame);
      case "joined":
        return this.#onJoined(frame);
      case "ended":
        return this.end(frame.cause);
      case "refused":
        return this.#emit({ type: "refused", error: frame.cause });
      case "credit":
        return this.sender.reliable.grant(frame.bytes);
      case "memberJoined":
        return this.#onMemberJoined(new Peer(frame.member, frame.player, frame.permissions));
      case "memberLeft":
        return this.#onMemberLeft(frame.member, frame.reason);
      case "permitted":
        return this.#onPermitted(frame.member, frame.permissions);
      case "streamOpen":
        return this.#onStreamOpen(frame);
    }
  }

  #onJoined({ member, permissions, window, renewal }: Extract<ChannelFrame, { type: "joined" }>): void {
    if (this.renewal !== undefined) throw protocolError(`channel ${this.number} was joined twice`);
    const { membership, number: channel } = this;
    [this.renewal, this.#ownMember] = [renewal, member];
    [this.roster.live, membership.gap, membership.permissions] = [true, undefined, permissions];
    if (membership.established.settled) this.#emit({ type: "rejoined" });
    membership.established.resolve(undefined);
    this.#adoptRoster();
    this.receiver.releaseEarly();

    this.sender.reliable.grant(window);
    for (const player of membership.blocked) this.connection.outbox.control({ type: "block", channel, blocked: true, player });
    for (const message of membership.held.splice(0)) this.sender.send(message);
    membership.freed.notify();
  }

  /** Makes the channel's roster the pipe's, and reports how it differs from the one before. */
  #adoptRoster(): void {
    const before = this.membership.members;
    const after = new Map([...this.roster.values()].map((peer) => [peer.player, peer]));
    this.membership.members = after;
    for (const from of before.keys()) if (!after.has(from)) this.#emit({ type: "left", from });
    for (const from of after.keys()) if (!before.has(from)) this.#emit({ type: "joined", from });
  }

  #onMemberJoined(peer: Peer): void {
    if (peer.number <= this.roster.newest || (this.roster.live && this.membership.members.has(peer.player))) {
      throw protocolError(`member ${peer.number} was introduced twice, or out of order`);
    }
    this.roster.set((this.roster.newest = peer.number), peer);
    if (!this.roster.live) return;
    this.membership.members.set(peer.player, peer);
    this.#emit({ type: "joined", from: peer.player });
    this.receiver.releaseEarly();
  }

  #onMemberLeft(number: number, reason: string): void {
    const peer = this.roster.get(number);
    this.roster.delete(number);
    if (!peer || !this.roster.live) return;
    this.membership.members.delete(peer.player);
    this.#emit({ type: "left", from: peer.player, reason });
  }

  #onPermitted(number: number, permissions: Permissions): void {
    const who = number === this.#ownMember ? this.membership : this.roster.get(number);
    if (!who) return;
    who.permissions = permissions;
    this.#emit({ type: "permissions", from: who.player, permissions });
  }

  #onStreamOpen(opening: StreamOpen): void {
    const { blocked, inbox } = this.membership;
    const from = this.roster.get(opening.member)?.player;
    const stream = this.#addStream(opening, from ?? "");
    if (from === undefined || blocked.has(from) || inbox.offers >= maxOffers || this.connection.streams.size > maxStreams) {
      stream.refuse("that member takes no more streams");
    } else {
      this.#emit({ type: "stream", from, offer: stream.asOffer() });
    }
  }

  #addStream({ stream: number, label }: StreamOpen, player: string): StreamEnd {
    const stream = new StreamEnd(this.connection.outbox, number, player, label);
    this.streams.add(stream);
    this.connection.streams.set(number, stream);
    void stream.finished.promise.then(() => {
      this.streams.delete(stream);
      this.connection.streams.delete(number);
    });
    return stream;
  }

  #emit(event: PipeEvent): void {
    const { inbox } = this.membership;
    inbox.push(event);
    if (inbox.kept.length > maxKeptEvents) {
      this.end(new CulvertError("slow_receiver", `${maxKeptEvents} events were left untaken: read events() or call poll()`));
    }
  }
}
