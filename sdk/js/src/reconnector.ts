import { abortable, ignore, sleep, withDeadline } from "./async.js";
import { Backoff } from "./backoff.js";
import { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import type { BrokerContact } from "./contact.js";
import { CulvertError, messageOf, reasonOf } from "./error.js";
import type { Membership } from "./membership.js";
import { receiveWindow } from "./receiver.js";
import { roomApp, signTicket } from "./roomkey.js";
import { checkTicket } from "./ticket.js";
import type { Abortable, Ticket } from "./types.js";

/** How long a relay may be silent before the broker is asked whether the match has moved. */
const silenceLimit = 300;
/** A ticket from the game is a new grant and may be dear, so the game is asked later. */
const gameSilenceLimit = 1500;
/** How long a relay that the broker still names may be silent before it is dialled again, which ends the streams. */
const redialAfter = 6000;
/** Bounds a first join, whose caller is waiting to hear of a failure. */
const firstJoinTries = 3;
const askTimeout = 30_000;
/** How long a lost pipe waits for a broker that has never answered this page, in case it was only restarting each time. */
const unheardBrokerGrace = 10_000;

/** These end a pipe wherever they come from: no ticket will change them. */
const finalReasons = ["left", "replaced", "kicked", "match_ended", "too_large", "protocol_error", "unsupported_version", "ticket_invalid"];
/** These say that a ticket was overtaken before its first use. */
const staleReasons = ["pin_mismatch", "token_expired", "wrong_relay", "moved", "unreachable"];
/** These leave a relay holding the membership, if it is alive. */
const passingReasons = ["connection_lost", "timeout", "slow_receiver", "unreachable", "busy", "limit_reached"];
/** These say that a relay may be dead, which the broker then checks. */
const lostReasons = ["connection_lost", "timeout", "unreachable"];

const isFinal = (error: unknown): error is CulvertError => finalReasons.includes(reasonOf(error));

export interface ReconnectorOptions {
  connectionFor: (ticket: Ticket) => Connection;
  contactWith: (broker: string, pin: string | undefined) => BrokerContact;
  newTicket: ((old: Ticket, options: Required<Abortable>) => Ticket | Promise<Ticket>) | undefined;
  reconnectTimeout: number;
}

/** A ticket to try, with the nonce that every try of it shares. */
class Attempt {
  readonly nonce = crypto.getRandomValues(new Uint8Array(16));

  constructor(
    readonly ticket: Ticket,
    /** Whether the ticket goes on with the grant of the one before. */
    readonly resuming = false,
    /** Whether to join with the renewal secret, in place of the ticket's token. */
    readonly bySecret = false,
  ) {}
}

/** Keeps a pipe joined: it joins, watches, and finds the next ticket. */
export class Reconnector {
  readonly #membership: Membership;
  readonly #options: ReconnectorOptions;
  readonly #stopped: AbortSignal;
  #attempt: Attempt;
  #channel: Channel | undefined;
  #renewal: string | undefined;
  /** Set when the broker has refused the grant or is beyond this page's reach, and only the game could help. */
  #refusal: CulvertError | undefined;
  /** The ticket of a relay that may be holding the membership. */
  #holder: Ticket | undefined;
  /** Frees the connection that a move has opened early. */
  #release: (() => void) | undefined;
  #lostAt: number | undefined;
  #backoff = new Backoff();

  constructor(membership: Membership, ticket: Ticket, options: ReconnectorOptions) {
    this.#membership = membership;
    this.#options = options;
    this.#stopped = membership.stop.signal;
    this.#attempt = new Attempt(ticket);
  }

  /** The channel that carries the pipe's traffic. It is undefined while reconnecting. */
  get channel(): Channel | undefined {
    return this.#channel?.live ? this.#channel : undefined;
  }

  /** Ends by throwing why the pipe has closed for good. */
  async run(): Promise<never> {
    this.#checkBroker();
    try {
      for (;;) this.#attempt = await this.#try(this.#attempt);
    } finally {
      this.#reserve(undefined);
    }
  }

  /**
   * Tells the relay that the page is going, in the last moment in which it can write. One that the browser has cached is only
   * away, and rejoins if it is restored.
   */
  hide(cached: boolean): void {
    const cause = cached ? new CulvertError("connection_lost", "the page went into the back-forward cache", { temporary: true }) : leftError();
    this.#channel?.connection.close(cause);
    if (!cached) this.#membership.stop.abort(cause);
  }

  /** Holds a channel for as long as it lasts, and returns what to try next. */
  async #try({ ticket, resuming, bySecret, nonce }: Attempt): Promise<Attempt> {
    const signed = ticket.app === roomApp && !resuming && !ticket.signature ? await signTicket(ticket) : ticket;
    const { token, signature } = bySecret ? { token: this.#renewal ?? "", signature: undefined } : signed;
    this.#stopped.throwIfAborted();
    const connection = this.#options.connectionFor(ticket);
    const channel = new Channel(this.#membership, connection, { window: receiveWindow, resuming, bySecret, nonce, token, signature });
    this.#channel = channel;
    this.#reserve(undefined);
    const elsewhere = await this.#watch(channel);
    const cause = await channel.ended.promise;
    const again = !this.#stopped.aborted && !finalReasons.includes(cause.reason) && (channel.renewal === undefined || this.#noteLoss(channel, cause));
    connection.removeChannel(channel.number, again && this.#lostAt !== undefined && this.#membership.resumable);
    this.#stopped.throwIfAborted();
    if (!again) throw cause;
    const holderRun = this.#holder?.relay.run;
    if (!passingReasons.includes(cause.reason) || (elsewhere?.ticket ?? ticket).relay.run !== holderRun) this.#holder = undefined;
    return elsewhere ?? (this.#lostAt === undefined ? this.#retryFirstJoin(cause) : this.#findTicket(cause, this.#lostAt));
  }

  /**
   * Returns once the channel has ended, with what to try next if that is known. While the relay is silent it asks for a ticket,
   * and gives the channel up only for one that names another run of a relay.
   */
  async #watch(channel: Channel): Promise<Attempt | undefined> {
    const [ended, asking] = [new AbortController(), new AbortController()];
    const leave = (): void => channel.end(leftError());
    this.#stopped.addEventListener("abort", leave, { signal: ended.signal });
    void channel.ended.promise.then(() => {
      ended.abort();
      // A relay that had been joined may take the pipe back at once. After a failed try, the answer is still wanted.
      if (channel.renewal !== undefined || this.#stopped.aborted) asking.abort();
    });
    let prepared: Attempt | undefined;
    /** Since when the broker has named the silent relay. */
    let vouchedAt: number | undefined;
    let nap = new AbortController();
    const wake = (): void => nap.abort();
    void channel.ended.promise.then(wake);
    void channel.moving.promise.then(wake);

    for (let pause = silenceLimit, backoff = new Backoff(); !channel.ended.settled; ) {
      await sleep(pause, (nap = new AbortController()).signal).catch(ignore);
      this.#renewal = channel.renewal ?? this.#renewal;
      if (ended.signal.aborted) break;
      const patience = this.#patience(channel.connection);
      if (this.#renewal === undefined || (patience > 0 && (prepared || !channel.moving.settled))) {
        if (this.#renewal !== undefined) this.#checkBroker();
        [pause, backoff, vouchedAt] = [Math.max(patience, silenceLimit / 4), new Backoff(), undefined];
        continue;
      }
      try {
        const next = await this.#ask(asking.signal, patience > 0 ? "moved" : "timeout");
        if (patience > 0) {
          await this.#prepareMove(channel, (prepared = next).ticket, ended.signal);
        } else if (next.ticket.relay.run !== this.#attempt.ticket.relay.run) {
          channel.end(new CulvertError("moved", "the relay went silent and has been replaced", { temporary: true }));
          return next;
        } else if (performance.now() - (vouchedAt ??= performance.now()) >= redialAfter && this.#patience(channel.connection) <= 0) {
          channel.connection.abandon();
        }
        pause = backoff.next();
      } catch (error) {
        if (isFinal(error)) channel.end(error);
        [pause, vouchedAt] = [backoff.next(retryAfter(error)), undefined];
      }
    }
    return prepared;
  }

  /** How much longer a relay may take to answer before it counts as silent. */
  #patience({ link, silence }: Connection): number {
    return (this.#dependsOnGame ? gameSilenceLimit : silenceLimit + 2 * (link?.flight.rtt ?? 0)) - silence;
  }

  get #dependsOnGame(): boolean {
    return Boolean(this.#attempt.ticket.brokerPin && this.#options.newTicket);
  }

  /** Connects to the next relay, and then tells this one, which sends all its members on at once. */
  async #prepareMove(channel: Channel, next: Ticket, signal: AbortSignal): Promise<void> {
    const connection = this.#options.connectionFor(next);
    this.#reserve(connection);
    await abortable(connection.welcomed.promise, signal).catch(ignore); // the join will report a failure
    channel.connection.outbox.control({ type: "moving", channel: channel.number });
  }

  #reserve(connection: Connection | undefined): void {
    const release = this.#release;
    this.#release = connection?.reserve();
    release?.();
  }

  #checkBroker(): void {
    const { broker, brokerPin } = this.#attempt.ticket;
    if (broker && !this.#dependsOnGame) this.#options.contactWith(broker, brokerPin).check();
  }

  /** Returns whether a channel that had joined is worth getting back, and if so tells the game. */
  #noteLoss(channel: Channel, cause: CulvertError): boolean {
    const { inbox, resumable, stage } = this.#membership;
    const unread = cause.reason === "slow_receiver" && inbox.full; // as opposed to a link that stalled
    if (!cause.temporary || unread || stage === "leaving" || (stage === "flushing" && !resumable)) return false;
    [this.#renewal, this.#lostAt, this.#backoff] = [channel.renewal, performance.now(), new Backoff()];
    this.#holder = resumable && this.#attempt.ticket.broker ? this.#attempt.ticket : undefined;
    inbox.push({ type: "reconnecting", error: cause });
    return true;
  }

  async #retryFirstJoin(cause: CulvertError): Promise<Attempt> {
    const stale = staleReasons.includes(cause.reason);
    if (this.#backoff.tries + 1 >= firstJoinTries || (stale ? !this.#options.newTicket : !cause.temporary)) throw cause;
    await sleep(this.#backoff.next(cause.retryAfter), this.#stopped);
    // The same token and nonce will do, even if the relay has spent the token.
    return stale ? this.#askGame(this.#stopped) : this.#attempt;
  }

  async #findTicket(cause: CulvertError, lostAt: number): Promise<Attempt> {
    // A relay's clients all lose it in the same moment, and must not all return in the same moment. A move concerns one
    // match, whose players are mid-sentence.
    const spread = Math.random() * (cause.reason === "moved" ? 50 : 200);
    const first = this.#backoff.tries === 0;
    let pause = this.#backoff.next(cause.retryAfter);
    if (first) pause = cause.retryAfter + spread;
    else if (this.#attempt.bySecret && this.#backoff.tries === 2) pause = cause.retryAfter; // the broker has yet to be asked
    for (let last: unknown = cause; ; pause = this.#backoff.next(retryAfter(last))) {
      if (performance.now() - lostAt + pause > this.#options.reconnectTimeout) {
        throw new CulvertError("unreachable", `could not rejoin in time; the last failure was ${messageOf(last)}`);
      }
      await sleep(pause, this.#stopped);
      const back = this.#holder && new Attempt(this.#holder, true, true); // which needs no broker
      if (back && first) return back;
      try {
        const next = await this.#ask(this.#stopped, cause.reason, performance.now() - lostAt);
        // A ticket from the game is a new grant, which would lose what that relay holds.
        return back && !next.resuming && next.ticket.relay.run === back.ticket.relay.run ? back : next;
      } catch (error) {
        // A broker that this page cannot reach is no reason to give up a relay that holds the membership.
        const mayReturn = reasonOf(error) === "unreachable" && back && performance.now() - lostAt < this.#membership.roster.hold;
        if (isFinal(error) || (error === this.#refusal && !mayReturn)) throw error;
        if (back) return back;
        last = error;
      }
    }
  }

  /** Gets a ticket from the broker or, if that refuses the grant or is beyond a browser's reach, from the game. */
  async #ask(signal: AbortSignal, loss: string, lostFor = 0): Promise<Attempt> {
    const { ticket } = this.#attempt;
    const { newTicket } = this.#options;
    if (!ticket.broker) {
      // The owner of a hosted pipe takes the renewal secret itself. Only the game can know that it has restarted.
      const fresh = newTicket && this.#backoff.tries > firstJoinTries ? await this.#askGame(signal) : undefined;
      // The same owner holds messages for the old grant, so that is worth more than a new one.
      if (fresh && (fresh.ticket.relay.run !== ticket.relay.run || loss !== "unreachable")) return fresh;
      return new Attempt({ ...(fresh?.ticket ?? ticket), token: this.#renewal ?? "" }, true);
    }
    if (this.#dependsOnGame) return this.#askGame(signal);
    const contact = this.#options.contactWith(ticket.broker, ticket.brokerPin);
    try {
      const call = { method: "POST", secret: this.#renewal, signal };
      const query = lostReasons.includes(loss) ? `?lost=${encodeURIComponent(ticket.relay.run)}` : "";
      return new Attempt(checkTicket(await contact.call<Ticket>(`/v1/tokens/renew${query}`, call)), true);
    } catch (error) {
      if (reasonOf(error) === "unreachable" && !contact.answered && (ticket.brokerPin || lostFor >= unheardBrokerGrace)) {
        if (newTicket) return this.#askGame(signal);
        throw (this.#refusal = contact.outOfReach(Boolean(ticket.brokerPin)));
      }
      if (!(error instanceof CulvertError) || error.temporary || finalReasons.includes(error.reason)) throw error;
      if (newTicket) return this.#askGame(signal);
      throw (this.#refusal = error);
    }
  }

  async #askGame(outer: AbortSignal): Promise<Attempt> {
    const { name, player } = this.#membership;
    const old = { ...this.#attempt.ticket };
    if (old.token === this.#renewal) old.token = ""; // unlike a spent token, the secret would still let someone in
    const timedOut = (): Error => new CulvertError("timeout", "newTicket took too long");
    const given = await withDeadline(askTimeout, timedOut, outer, (signal) =>
      abortable(Promise.resolve(this.#options.newTicket?.(old, { signal })), signal),
    );
    const ticket = checkTicket(given);
    if (ticket.player !== player || ticket.pipe !== name) {
      throw new CulvertError("ticket_invalid", `newTicket must return a ticket for player "${player}" and pipe "${name}"`);
    }
    return new Attempt(ticket);
  }
}

function retryAfter(error: unknown): number {
  return error instanceof CulvertError ? error.retryAfter : 0;
}

export function leftError(): CulvertError {
  return new CulvertError("left", "this member has left the pipe");
}
