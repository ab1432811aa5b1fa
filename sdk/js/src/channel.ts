import { Deferred } from "./async.js";
import type { Connection } from "./connection.js";
import { CulvertError, protocolError } from "./error.js";
import { type Membership, noRole } from "./membership.js";
import type { Peer } from "./peer.js";
import { Receiver } from "./receiver.js";
import { Sender } from "./sender.js";
import { Sharers } from "./share.js";
import { StreamEnd } from "./stream.js";
import type { Permissions } from "./types.js";
import { canHaveRoles, canShare, type ChannelFrame, type Join, type Joined, type MemberJoined, type StreamOpen } from "./wire/frames.js";

/** Far above what credit lets in, so only joins and leaves that nobody reads can reach it. */
const maxKeptEvents = 1 << 16;
const maxOffers = 256;
const maxStreams = 512;
const maxRoster = 1 << 16;

/** One join of a pipe on one connection. A pipe takes a new one each time it reconnects. */
export class Channel {
  readonly ended = new Deferred<CulvertError>();
  /** Resolves when the relay warns that the match is about to move. */
  readonly moving = new Deferred<undefined>();
  readonly number: number;
  readonly streams = new Set<StreamEnd>();
  readonly receiver: Receiver;
  readonly sender: Sender;
  /** Undefined until it has joined. */
  renewal: string | undefined;
  /** True from the relay's Joined until the channel ends. */
  live = false;

  /** The highest member number introduced. */
  #newest = 0;
  /** The members introduced before Joined. */
  readonly #introduced: MemberJoined[] = [];
  /** Whether the join goes on with the grant of the one before. */
  readonly #sameGrant: boolean;
  readonly #sharers = new Sharers();
  #ownId = 0;

  constructor(
    readonly membership: Membership,
    readonly connection: Connection,
    join: Omit<Join, "type" | "channel" | "resumption">,
  ) {
    const { token, received, kept } = membership;
    this.#sameGrant = join.resuming;
    this.number = connection.addChannel(this);
    this.receiver = new Receiver(membership, connection.outbox, this);
    this.sender = new Sender(membership, connection, this.number);
    const resumption = join.resuming && token !== 0 ? { membership: token, received, broadcasts: kept.broadcasts } : undefined;
    connection.outbox.control({ type: "join", channel: this.number, ...join, resumption });
  }

  /** Whether a number may yet be introduced. A listed member hears of earlier members late. */
  mayIntroduce(number: number): boolean {
    return number > this.#newest || ((this.connection.capabilities ?? 0) & canHaveRoles) !== 0;
  }

  /** The first cause stands. */
  end(cause: CulvertError): void {
    if (this.ended.settled) return;
    this.ended.resolve(cause);
    if (this.live) {
      this.live = false;
      this.membership.roster.pause();
      this.membership.hearing.attach(undefined);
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
    this.#dispatch(frame);
    if (this.membership.inbox.kept.length > maxKeptEvents) {
      this.end(new CulvertError("slow_receiver", `${maxKeptEvents} events were left untaken: read events() or call poll()`));
    }
  }

  #dispatch(frame: ChannelFrame): void {
    switch (frame.type) {
      case "data":
        return this.receiver.receive(frame);
      case "joined":
        return this.#onJoined(frame);
      case "ended":
        return this.end(frame.cause);
      case "refused":
        this.membership.inbox.push({ type: "refused", error: frame.cause });
        return;
      case "ack":
        return this.#onAck(frame.received, frame.delivered);
      case "moving":
        return this.moving.resolve(undefined);
      case "credit":
        return this.sender.reliable.grant(frame.bytes);
      case "memberJoined":
        return this.#onMemberJoined(frame);
      case "memberAway":
      case "memberLeft":
        return this.#onMemberGone(frame);
      case "permitted":
        return this.#onPermitted(frame.member, frame.permissions);
      case "streamOpen":
        return this.#onStreamOpen(frame);
    }
  }

  #onJoined(joined: Joined): void {
    if (this.renewal !== undefined) throw protocolError(`channel ${this.number} was joined twice`);
    const { membership, number: channel } = this;
    [this.renewal, this.#ownId] = [joined.renewal, joined.resumption?.id ?? joined.member];
    [this.live, membership.gap, membership.permissions] = [true, undefined, joined.permissions];
    membership.role = joined.role ?? noRole;
    if (membership.established.settled) membership.inbox.push({ type: "rejoined" });
    membership.established.resolve(undefined);
    this.#takeUpMembership(joined);
    this.receiver.releaseEarly();

    this.sender.reliable.grant(joined.window);
    for (const player of membership.blocked) this.connection.outbox.control({ type: "block", channel, blocked: true, player });
    membership.hearing.attach((lists) => this.connection.outbox.control({ type: "hearing", channel, lists }));
    for (const message of membership.held.splice(0)) this.sender.send(message);
    membership.release();
  }

  /** Carries on from where the last channel stopped, as far as this relay and this grant allow. */
  #takeUpMembership({ resumption }: Joined): void {
    const { membership } = this;
    const { kept, roster } = membership;
    const resumed = this.#sameGrant && resumption?.membership === membership.token;
    const continuity = resumed ? "resumed" : resumption || membership.resumable ? "changed" : "unnumbered";
    if (!resumed) {
      // Nothing can be sent again to a member with no grant, or under a new one.
      const repeatable = resumption && this.#sameGrant;
      if (!repeatable) kept.abandon();
      else if ([...roster.members.values()].some(({ grant }) => grant === 0)) kept.lost += kept.unconfirmed;
      kept.changeMembership();
      membership.received = 0;
    }
    if (!this.#sameGrant) {
      kept.broadcasts = membership.token = 0;
      if (resumption) roster.forgetNumbers();
    }
    membership.resumable = resumption !== undefined;
    if (resumption) {
      membership.token = resumption.membership;
      kept.attach(resumption.received, resumption.offset, (transmission, offset) => this.sender.transmit(transmission, offset));
    }
    kept.sync(roster.adopt(this.#introduced.splice(0), continuity, resumption?.hold ?? 0));
    for (const peer of roster.members.values()) membership.noteFilters(peer);
  }

  #onAck(received: number, delivered: number): void {
    if (!this.live) throw protocolError("an Ack came before Joined");
    this.membership.kept.acknowledge(received, delivered);
    this.membership.freed.notify();
  }

  #onMemberJoined(entry: MemberJoined): void {
    const { membership } = this;
    if (!entry.resumption?.away) {
      if (!this.mayIntroduce(entry.member)) throw protocolError(`member ${entry.member} was introduced twice, or out of order`);
      this.#newest = Math.max(this.#newest, entry.member);
    }
    if (!this.live) {
      if (this.#introduced.push(entry) > maxRoster) throw protocolError(`the roster has over ${maxRoster} members`);
      return;
    }
    const unsynced = membership.roster.add(entry);
    if (unsynced) membership.kept.sync([unsynced]);
    membership.noteFilters(membership.roster.members.get(entry.player));
    membership.release();
    this.receiver.releaseEarly();
  }

  #onMemberGone({ type, member, reason }: Extract<ChannelFrame, { reason: string }>): void {
    const { roster } = this.membership;
    const peer = this.live ? roster.byId.get(member) : undefined;
    if (peer && type === "memberAway") roster.markAway(peer, reason);
    else if (peer) roster.remove(peer, reason);
  }

  #onPermitted(id: number, permissions: Permissions): void {
    const { membership } = this;
    const who = id === this.#ownId ? membership : membership.roster.byId.get(id);
    if (!who || !this.live) return;
    who.permissions = permissions;
    for (const peer of membership.roster.members.values()) membership.noteFilters(peer);
    membership.inbox.push({ type: "permissions", from: who.player, permissions });
  }

  #onStreamOpen(opening: StreamOpen): void {
    const { blocked, inbox, roster } = this.membership;
    const from = this.live ? roster.byNumber.get(opening.member)?.player : undefined;
    const stream = this.#addStream(opening, from ?? "");
    if (from === undefined || blocked.has(from) || inbox.offers >= maxOffers || this.connection.streams.size > maxStreams) {
      stream.refuse("that member takes no more streams");
    } else {
      inbox.push({ type: "stream", from, offer: stream.asOffer() });
    }
  }

  #addStream({ stream: number, label }: StreamOpen, player: string): StreamEnd {
    const shares = ((this.connection.capabilities ?? 0) & canShare) !== 0;
    const stream = new StreamEnd(this.connection.outbox, number, player, label, shares ? this.#sharers : undefined);
    this.streams.add(stream);
    this.connection.streams.set(number, stream);
    void stream.finished.promise.then(() => {
      this.streams.delete(stream);
      this.connection.streams.delete(number);
    });
    return stream;
  }
}
