import { abortable, Deferred, ignore, sleep, withDeadline } from "./async.js";
import { checkName, copyOf } from "./bytes.js";
import { CulvertError } from "./error.js";
import type { PipeEvent } from "./events.js";
import type { Hears } from "./hearing.js";
import type { Membership } from "./membership.js";
import { leftError, type Reconnector } from "./reconnector.js";
import type { PipeStream } from "./stream.js";
import type { TransportName } from "./transport/transport.js";
import type { Abortable, Delivery, Member, Sendable } from "./types.js";
import { canStream, costOf, deliveries, maxLevel, maxReliableSize, maxUnreliableSize } from "./wire/frames.js";

/** How much reliable data may wait before a send does. */
const backlogRoom = 2 << 20;
/** Bounds the sends that wait, for a game that does not await them. */
const maxWaitingBytes = 16 << 20;
const maxBlocked = 1024;
const closeTimeout = 2000;
/** Keeps a leave from overtaking the last unreliable message, which travels apart from it. */
const leaveDelay = 50;
/** How long a leave with nothing to flush waits for a connection, without which the others see it only after the hold. */
const leaveRejoinWait = 1000;

export interface SendOptions extends Abortable {
  /** The default is `reliable`. */
  delivery?: Delivery;
  /** The players who get it, skipping any that are not in the pipe. The default is every other member. */
  to?: readonly string[];
  /** How loud an unreliable or sequenced message is, from 1 to 127, for members that take only the loudest speakers. */
  level?: number;
}

/** Describes the connection under a pipe, which other pipes may share. Times are in milliseconds. */
export interface Stats {
  transport: TransportName;
  /** The smoothed round trip to the relay, or 0 until it has been measured. */
  rtt: number;
  /** How long the latest ping queued on its way out. When it stays high, more is being sent than the link carries. */
  queueDelay: number;
  /** How long the relay has owed an answer. It grows while a relay is dead or hung and the connection has yet to end. */
  silence: number;
  /**
   * The messages that this end has discarded, by reason. For those that the relay dropped, see a message's `missed`.
   * Datagrams that the browser discards itself count only if it reports them, which Chromium and Firefox do not.
   */
  drops: Record<string, number>;
}

/** A player's membership of one pipe. It stays valid across reconnections. */
export class Pipe {
  readonly #membership: Membership;
  readonly #reconnector: Reconnector;
  #lastUnreliableAt = -Infinity;
  #waitingBytes = 0;
  /** The last reliable send that has had to wait, which the next must follow. */
  #lastInLine: Promise<void> = Promise.resolve();
  #lastSerial = 0;
  /** How many lost messages a flush has told of. */
  #reportedLost = 0;
  #left: Promise<void> | undefined;

  /** @internal */
  constructor(membership: Membership, reconnector: Reconnector) {
    this.#reconnector = reconnector;
    this.#membership = membership;
  }

  get name(): string {
    return this.#membership.name;
  }

  get self(): Member & { readonly director: boolean; readonly hidden: boolean } {
    const { player, permissions, role, error } = this.#membership;
    return { player, permissions, away: !error && !this.#reconnector.channel, ...role };
  }

  /** The other members, away or not, in order of joining. It may be ahead of the events that have been taken. */
  get members(): Member[] {
    return [...this.#membership.roster.members.values()].map(({ player, permissions, away, metadata }) => ({ player, permissions, away, metadata }));
  }

  /** Resolves with why the pipe has closed for good. After `leave` its reason is `left`. */
  get closed(): Promise<CulvertError> {
    return this.#membership.closed.promise;
  }

  /** Why the pipe has closed, or undefined while it is open. */
  get error(): CulvertError | undefined {
    return this.#membership.error;
  }

  /** The bytes of reliable messages that have yet to reach the relay. */
  get bufferedAmount(): number {
    return this.#membership.backlog + this.#waitingBytes;
  }

  /** Undefined while there is no connection. */
  get stats(): Stats | undefined {
    const { link, outbox, silence = 0 } = this.#reconnector.channel?.connection ?? {};
    return link && { transport: link.transport.name, rtt: link.flight.rtt, queueDelay: link.flight.queue, silence, drops: { ...outbox?.drops } };
  }

  /**
   * Copies a message and resolves once it is queued. Only a reliable one ever waits, while 2 MiB are queued before it.
   * Order holds without `await`, but a reliable send fails with `backlog_full` behind 16 MiB of others that wait.
   * While the pipe is reconnecting, reliable messages are kept for afterwards and others are discarded.
   *
   * It rejects with `too_large`, `not_permitted`, `backlog_full`, or the reason that the pipe closed for.
   */
  async send(data: Sendable, { delivery = "reliable", to, level = 0, signal }: SendOptions = {}): Promise<void> {
    if (!deliveries.includes(delivery)) throw new TypeError(`unknown delivery "${delivery}": use ${deliveries.join(", ")}`);
    if (typeof to === "string") throw new TypeError("to must be a list of players");
    if (!Number.isInteger(level) || level < 0 || level > maxLevel) throw new RangeError(`level must be a whole number from 0 to ${maxLevel}`);
    signal?.throwIfAborted();
    this.#checkMaySend();
    const membership = this.#membership;
    const message = { data: copyOf(data), delivery, to: to && [...to], level, serial: 0 };
    const limit = delivery === "reliable" ? maxReliableSize : maxUnreliableSize;
    if (message.data.length > limit) {
      throw new CulvertError("too_large", `the message is ${message.data.length} bytes, and ${delivery} messages are at most ${limit}: split it`);
    }
    if (delivery !== "reliable") {
      this.#lastUnreliableAt = performance.now();
      this.#reconnector.channel?.sender.send(message);
      return;
    }
    await this.#inTurn(costOf(message.data), signal, () => {
      message.serial = ++this.#lastSerial;
      membership.queued += costOf(message.data);
      if (this.#reconnector.channel) this.#reconnector.channel.sender.send(message);
      else membership.held.push(message);
    });
  }

  /** Queues at once if it can, and otherwise behind the sends that are waiting, so that order holds without `await`. */
  #inTurn(cost: number, signal: AbortSignal | undefined, queue: () => void): Promise<void> | undefined {
    const membership = this.#membership;
    if (this.#waitingBytes === 0 && membership.backlog < backlogRoom) {
      queue();
      return undefined;
    }
    if (this.#waitingBytes > maxWaitingBytes) {
      throw new CulvertError("backlog_full", `${this.bufferedAmount} bytes of reliable data are waiting: await each send`);
    }
    this.#waitingBytes += cost;
    const turn = this.#lastInLine.then(async () => {
      try {
        await membership.freed.until(() => membership.backlog < backlogRoom || membership.error !== undefined, signal);
        signal?.throwIfAborted();
        if (membership.error) throw membership.error;
        queue();
      } finally {
        this.#waitingBytes -= cost;
      }
    });
    this.#lastInLine = turn.catch(ignore);
    return abortable(turn, signal);
  }

  /**
   * Resolves once every reliable message sent so far has reached the SDK of each recipient who has not left. It waits through
   * reconnections, and for members who are away.
   *
   * It rejects with the reason that the pipe closed for, or with `messages_lost` if some have been given up since the last
   * flush, and says how many. A relay from before this method gives `unsupported_version`.
   */
  async flush({ signal }: Abortable = {}): Promise<void> {
    if (this.#membership.resumable) await this.#settle(signal);
    if (!this.#membership.resumable) throw new CulvertError("unsupported_version", "the relay confirms no messages: upgrade it");
  }

  /** On a relay with no resumption, it waits only until the messages are written. */
  async #settle(signal?: AbortSignal): Promise<void> {
    const membership = this.#membership;
    const reported = this.#reportedLost;
    await abortable(this.#lastInLine, signal);
    const serial = this.#lastSerial;
    await membership.freed.until(() => membership.hasSettled(serial), signal);
    const { error, kept } = membership;
    this.#reportedLost = kept.lost;
    if (kept.lost > reported) throw unconfirmedError(error?.reason ?? "messages_lost", kept.lost - reported, error);
  }

  /** Returns the next event if one is waiting, so a game loop can call it every frame. */
  poll(): PipeEvent | undefined {
    const event = this.#membership.inbox.shift();
    this.#reconnector.channel?.receiver.repay();
    return event;
  }

  /**
   * Yields events as they come, until `closed` has been taken. Each goes to one caller.
   *
   * Keep taking events. Past 4 MiB untaken the oldest unreliable messages are dropped, and past 1 MiB reliable senders are
   * slowed to your pace. If that is under 4 KiB/s for 10 s, the pipe closes with `slow_receiver`.
   */
  async *events({ signal }: Abortable = {}): AsyncGenerator<PipeEvent, void> {
    for (;;) {
      signal?.throwIfAborted();
      const event = this.poll();
      if (event) yield event;
      else if (this.error) return;
      else await this.#membership.inbox.arrived.changed(signal);
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<PipeEvent, void> {
    return this.events();
  }

  /**
   * Offers a member a byte stream, and resolves once that member has accepted. The signal bounds the opening alone.
   *
   * It rejects with `no_such_member`, `refused`, `not_permitted` or `limit_reached`, and with a temporary error while the
   * pipe is reconnecting.
   */
  async openStream(player: string, label: string, { signal }: Abortable = {}): Promise<PipeStream> {
    checkName("a stream's label", label);
    signal?.throwIfAborted();
    this.#checkMaySend();
    const { channel } = this.#reconnector;
    const to = this.#membership.roster.members.get(player);
    if (!channel) throw new CulvertError("connection_lost", "the pipe is reconnecting: try again", { temporary: true });
    if (!to) throw new CulvertError("no_such_member", `player "${player}" is not in the pipe: wait for it to join`);
    if (to.number === 0) throw new CulvertError("no_such_member", `player "${player}" is away: wait for it to be back`);
    if (((channel.connection.capabilities ?? 0) & canStream) === 0) {
      throw new CulvertError("unsupported_version", "the relay carries no streams: upgrade it");
    }
    const end = channel.openStream(to, label);
    try {
      await abortable(end.accepted.promise, signal);
    } catch (error) {
      end.refuse("the opener gave up");
      throw error;
    }
    return end.asStream();
  }

  /**
   * Replaces the named listeners' lists in the pipe's hearing table, as a director may do each tick. Only what has changed is
   * sent, and the whole table again after a reconnection. It throws `not_permitted` or `limit_reached`, and then changes nothing.
   */
  setHearing(hears: Hears): void {
    const { error, role, hearing } = this.#membership;
    if (error) throw error;
    if (!role.director) throw new CulvertError("not_permitted", 'only a member whose ticket says "director": true may write the hearing table');
    hearing.set(hears);
  }

  /** Has the relay stop sending this member what a player sends. The player need not be in the pipe, and is not told. */
  block(player: string): void {
    const { blocked } = this.#membership;
    if (blocked.size >= maxBlocked && !blocked.has(player)) {
      throw new CulvertError("limit_reached", `at most ${maxBlocked} players can be blocked: unblock one first`);
    }
    this.#setBlocked(player, true);
  }

  unblock(player: string): void {
    this.#setBlocked(player, false);
  }

  #setBlocked(player: string, blocked: boolean): void {
    checkName("a player's name", player);
    const membership = this.#membership;
    const { channel } = this.#reconnector;
    if (blocked) membership.blocked.add(player);
    else membership.blocked.delete(player);
    membership.noteFilters(membership.roster.members.get(player));
    channel?.connection.outbox.control({ type: "block", channel: channel.number, blocked, player });
  }

  /**
   * Flushes, and gives up the pipe once the relay also has all the data of the streams whose writing has ended. If the signal
   * aborts or the pipe closes first, it leaves all the same, and rejects with how many messages were not confirmed.
   *
   * A page that is closed leaves on `pagehide`, with no flush. Last words need a listener that was added before the join,
   * and may still be lost.
   */
  async leave({ signal }: Abortable = {}): Promise<void> {
    const membership = this.#membership;
    try {
      await abortable((this.#left ??= this.#flushAndLeave()), signal);
    } catch (error) {
      throw signal?.aborted && membership.unconfirmed > 0 ? unconfirmedError("timeout", membership.unconfirmed, error) : error;
    } finally {
      membership.stop.abort(leftError());
      await this.closed;
    }
  }

  /** `leave` with a deadline of 2 s. It resolves for a pipe that had closed already. */
  async close(): Promise<void> {
    const timedOut = (): Error => new CulvertError("timeout", "the last messages did not go within 2 s");
    if (!this.error) await withDeadline(closeTimeout, timedOut, undefined, (signal) => this.leave({ signal }));
  }

  async #flushAndLeave(): Promise<void> {
    const membership = this.#membership;
    membership.stage = "flushing";
    const carrier = this.#reconnector.channel;
    const streams = [...(carrier?.streams ?? [])];
    const unflushed = new Deferred<undefined>();
    await this.#settle().catch(unflushed.reject);
    await Promise.all(streams.map((stream) => stream.flush()));
    const delay = this.#lastUnreliableAt + leaveDelay - performance.now();
    if (delay > 0) await sleep(delay);
    if (membership.resumable) {
      const over = (): boolean => this.#reconnector.channel !== undefined || membership.error !== undefined;
      await withDeadline(leaveRejoinWait, Error, undefined, (signal) => membership.freed.until(over, signal)).catch(ignore);
    }

    const { channel } = this.#reconnector;
    membership.stage = "leaving";
    if (channel) channel.connection.outbox.control({ type: "leave", channel: channel.number });
    else membership.stop.abort(leftError());
    const error = await this.closed;
    if (unflushed.settled) await unflushed.promise;
    // Streams end with their channel. With none, and every message confirmed, a lost reply to Leave leaves nothing in doubt.
    const ending = streams.length > 0 && carrier ? await carrier.ended.promise : error;
    const harmless = ending.reason === "left" || (channel && membership.resumable && ending.temporary && streams.length === 0);
    const failure = harmless ? membership.gap : ending;
    if (failure) throw failure;
  }

  #checkMaySend(): void {
    const { error, stage, permissions } = this.#membership;
    if (error) throw error;
    if (stage !== "open") throw leftError();
    if (!permissions.send) {
      throw new CulvertError("not_permitted", 'this member is muted, or its ticket says "send": false: ask the game server');
    }
  }
}

function unconfirmedError(reason: string, count: number, cause: unknown): CulvertError {
  const messages = count === 1 ? "1 reliable message was" : `${count} reliable messages were`;
  return new CulvertError(reason, `${messages} not confirmed, and may not have reached every recipient`, { cause });
}
