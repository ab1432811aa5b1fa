import { abortable, ignore, sleep, withDeadline } from "./async.js";
import { Backoff } from "./backoff.js";
import { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import type { BrokerContact } from "./contact.js";
import { CulvertError, messageOf, reasonOf } from "./error.js";
import { heartbeat } from "./link/link.js";
import type { Membership } from "./membership.js";
import { receiveWindow } from "./receiver.js";
import { roomApp, signTicket } from "./roomkey.js";
import { checkTicket } from "./ticket.js";
import type { Abortable, Ticket } from "./types.js";

/** How long a relay may be silent before the broker is asked whether the match has moved. */
const silenceLimit = 1500;
/** Bounds a first join, whose caller is waiting to hear of a failure. */
const firstJoinTries = 3;
const askTimeout = 30_000;
/** How long a lost pipe waits for a broker that has never answered this page, in case it was only restarting each time. */
const unheardBrokerGrace = 10_000;

/** These end a pipe wherever they come from: no ticket will change them. */
const finalReasons = ["left", "replaced", "kicked", "match_ended", "too_large", "protocol_error", "unsupported_version", "ticket_invalid"];
/** These say that a ticket was overtaken before its first use. */
const staleReasons = ["token_expired", "wrong_relay", "moved", "unreachable"];

const isFinal = (error: unknown): error is CulvertError => finalReasons.includes(reasonOf(error));

export interface ReconnectorOptions {
  connectionFor: (ticket: Ticket) => Connection;
  contactWith: (broker: string) => BrokerContact;
  newTicket: ((old: Ticket, options: Required<Abortable>) => Ticket | Promise<Ticket>) | undefined;
  reconnectTimeout: number;
}

/** A ticket to try, with the nonce that every try of it shares. */
class Attempt {
  readonly nonce = crypto.getRandomValues(new Uint8Array(16));

  constructor(
    readonly ticket: Ticket,
    readonly resuming = false,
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
    return this.#channel?.roster.live ? this.#channel : undefined;
  }

  /** Ends by throwing why the pipe has closed for good. */
  async run(): Promise<never> {
    this.#checkBroker();
    for (;;) {
      const { ticket, resuming, nonce } = this.#attempt;
      const { token, signature } = ticket.app === roomApp && !resuming && !ticket.signature ? await signTicket(ticket) : ticket;
      this.#stopped.throwIfAborted();
      const connection = this.#options.connectionFor(ticket);
      const channel = new Channel(this.#membership, connection, { window: receiveWindow, resuming, nonce, token, signature });
      this.#channel = channel;
      const elsewhere = await this.#watch(channel);
      const cause = await channel.ended.promise;
      connection.removeChannel(channel.number);
      this.#stopped.throwIfAborted();
      if (finalReasons.includes(cause.reason)) throw cause;
      if (channel.renewal !== undefined) this.#noteLoss(channel, cause);
      this.#attempt = elsewhere ?? (await (this.#lostAt === undefined ? this.#retryFirstJoin(cause) : this.#findTicket(cause, this.#lostAt)));
    }
  }

  /**
   * Returns once the channel has ended. While the relay is silent it asks for a ticket, and gives the channel up only for one
   * that names another run of a relay. So an outage that passes costs nothing reliable.
   */
  async #watch(channel: Channel): Promise<Attempt | undefined> {
    const ended = new AbortController();
    const leave = (): void => channel.end(leftError());
    this.#stopped.addEventListener("abort", leave, { signal: ended.signal });
    void channel.ended.promise.then(() => ended.abort());
    while (!channel.ended.settled) {
      await sleep(heartbeat * (0.5 + Math.random()), ended.signal).catch(ignore);
      this.#renewal = channel.renewal ?? this.#renewal;
      if (ended.signal.aborted || this.#renewal === undefined) continue;
      if (channel.connection.silence < silenceLimit) {
        this.#checkBroker();
        continue;
      }
      try {
        const next = await this.#ask(ended.signal);
        if (next.ticket.relay.run === this.#attempt.ticket.relay.run) continue;
        channel.end(new CulvertError("moved", "the relay went silent and has been replaced", { temporary: true }));
        return next;
      } catch (error) {
        if (isFinal(error)) channel.end(error);
        else await sleep(retryAfter(error), ended.signal).catch(ignore);
      }
    }
    return undefined;
  }

  #checkBroker(): void {
    const { broker, brokerPin } = this.#attempt.ticket;
    if (broker && !(brokerPin && this.#options.newTicket)) this.#options.contactWith(broker).check();
  }

  /** Tells the game of the loss of a channel that had joined, or throws the cause if it is not worth getting back. */
  #noteLoss(channel: Channel, cause: CulvertError): void {
    const { inbox, leaving } = this.#membership;
    const unread = cause.reason === "slow_receiver" && inbox.full; // as opposed to a link that stalled
    if (!cause.temporary || unread || leaving) throw cause;
    [this.#renewal, this.#lostAt, this.#backoff] = [channel.renewal, performance.now(), new Backoff()];
    inbox.push({ type: "reconnecting", error: cause });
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
    const spread = Math.random() * (cause.reason === "moved" ? 50 : 600);
    let pause = this.#backoff.tries++ === 0 ? cause.retryAfter + spread : this.#backoff.next(cause.retryAfter);
    for (let last: unknown = cause; ; pause = this.#backoff.next(retryAfter(last))) {
      if (performance.now() - lostAt + pause > this.#options.reconnectTimeout) {
        throw new CulvertError("unreachable", `could not rejoin in time; the last failure was ${messageOf(last)}`);
      }
      await sleep(pause, this.#stopped);
      try {
        return await this.#ask(this.#stopped, performance.now() - lostAt);
      } catch (error) {
        if (isFinal(error) || error === this.#refusal) throw error;
        last = error;
      }
    }
  }

  /** Gets a ticket from the broker or, if that refuses the grant or is beyond a browser's reach, from the game. */
  async #ask(signal: AbortSignal, lostFor = 0): Promise<Attempt> {
    const { ticket } = this.#attempt;
    const { newTicket } = this.#options;
    if (!ticket.broker) {
      // The owner of a hosted pipe takes the renewal secret itself. Only the game can know that it has restarted.
      if (newTicket && this.#backoff.tries > firstJoinTries) return this.#askGame(signal);
      return new Attempt({ ...ticket, token: this.#renewal ?? "" }, true);
    }
    if (ticket.brokerPin && newTicket) return this.#askGame(signal);
    const contact = this.#options.contactWith(ticket.broker);
    try {
      const call = { method: "POST", secret: this.#renewal, signal };
      return new Attempt(checkTicket(await contact.call<Ticket>("/v1/tokens/renew", call)), true);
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
