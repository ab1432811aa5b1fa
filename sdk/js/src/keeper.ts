import { abortable, ignore, sleep, withDeadline } from "./async.js";
import type { Connection } from "./connection.js";
import type { BrokerContact } from "./contact.js";
import { CulvertError, messageOf, reasonOf } from "./error.js";
import { heartbeat } from "./link/link.js";
import type { Membership } from "./membership.js";
import { receiveWindow } from "./receiver.js";
import { roomApp, signTicket } from "./roomkey.js";
import type { Seat } from "./seat.js";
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

export interface KeeperOptions {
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

/** Keeps a pipe seated: it joins, watches, and finds the next ticket. */
export class Keeper {
  readonly #membership: Membership;
  readonly #options: KeeperOptions;
  readonly #stopped: AbortSignal;
  #attempt: Attempt;
  #renewal: string | undefined;
  /** Set when the broker has refused the grant or is beyond this page's reach, and only the game could help. */
  #refusal: CulvertError | undefined;
  #lostAt: number | undefined;
  #tries = 0;

  constructor(membership: Membership, ticket: Ticket, options: KeeperOptions) {
    this.#membership = membership;
    this.#options = options;
    this.#stopped = membership.stop.signal;
    this.#attempt = new Attempt(ticket);
  }

  /** Ends by throwing why the pipe has closed for good. */
  async keep(): Promise<never> {
    this.#checkBroker();
    for (;;) {
      const { ticket, resuming, nonce } = this.#attempt;
      const { token, signature } = ticket.app === roomApp && !resuming && !ticket.signature ? await signTicket(ticket) : ticket;
      this.#stopped.throwIfAborted();
      const connection = this.#options.connectionFor(ticket);
      const seat = connection.takeSeat(this.#membership, { window: receiveWindow, resuming, nonce, token, signature });
      const elsewhere = await this.#watch(seat);
      const cause = await seat.ended.promise;
      connection.freeSeat(seat);
      this.#stopped.throwIfAborted();
      if (finalReasons.includes(cause.reason) || (seat.renewal !== undefined && !this.#noteLoss(seat, cause))) throw cause;
      this.#attempt = elsewhere ?? (await (this.#lostAt === undefined ? this.#retryFirstJoin(cause) : this.#findTicket(cause, this.#lostAt)));
    }
  }

  /**
   * Returns once the seat has ended. While the relay is silent it asks for a ticket, and gives the seat up only for one
   * that names another run of a relay. So an outage that passes costs nothing reliable.
   */
  async #watch(seat: Seat): Promise<Attempt | undefined> {
    const ended = new AbortController();
    const leave = (): void => seat.end(leftError());
    this.#stopped.addEventListener("abort", leave, { signal: ended.signal });
    void seat.ended.promise.then(() => ended.abort());
    while (!seat.ended.settled) {
      await sleep(heartbeat * (0.5 + Math.random()), ended.signal).catch(ignore);
      this.#renewal = seat.renewal ?? this.#renewal;
      if (ended.signal.aborted || this.#renewal === undefined) continue;
      if (seat.connection.silence < silenceLimit) {
        this.#checkBroker();
        continue;
      }
      try {
        const next = await this.#ask(ended.signal);
        if (next.ticket.relay.run === this.#attempt.ticket.relay.run) continue;
        seat.end(new CulvertError("moved", "the relay went silent and has been replaced", { temporary: true }));
        return next;
      } catch (error) {
        if (isFinal(error)) seat.end(error);
        else await sleep(retryAfter(error), ended.signal).catch(ignore);
      }
    }
    return undefined;
  }

  #checkBroker(): void {
    const { broker, brokerPin } = this.#attempt.ticket;
    if (broker && !(brokerPin && this.#options.newTicket)) this.#options.contactWith(broker).check();
  }

  /** Returns whether a seat that had joined is worth getting back, and if so tells the game. */
  #noteLoss(seat: Seat, cause: CulvertError): boolean {
    const { inbox, leaving } = this.#membership;
    const unread = cause.reason === "slow_receiver" && inbox.full; // as opposed to a link that stalled
    if (!cause.temporary || unread || leaving) return false;
    [this.#renewal, this.#lostAt, this.#tries] = [seat.renewal, performance.now(), 0];
    inbox.push({ type: "reconnecting", error: cause });
    return true;
  }

  #backoff(failure: unknown): number {
    const step = Math.min(100 * 2 ** this.#tries++, 1000);
    return Math.max(step / 2, retryAfter(failure)) + Math.random() * step;
  }

  async #retryFirstJoin(cause: CulvertError): Promise<Attempt> {
    const stale = staleReasons.includes(cause.reason);
    if (this.#tries + 1 >= firstJoinTries || (stale ? !this.#options.newTicket : !cause.temporary)) throw cause;
    await sleep(this.#backoff(cause), this.#stopped);
    // The same token and nonce will do, even if the relay has spent the token.
    return stale ? this.#askGame(this.#stopped) : this.#attempt;
  }

  async #findTicket(cause: CulvertError, lostAt: number): Promise<Attempt> {
    // A relay's clients all lose it in the same moment, and must not all return in the same moment. A move concerns one
    // match, whose players are mid-sentence.
    const spread = Math.random() * (cause.reason === "moved" ? 50 : 600);
    let pause = this.#tries++ === 0 ? cause.retryAfter + spread : this.#backoff(cause);
    for (let last: unknown = cause; ; pause = this.#backoff(last)) {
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
      if (newTicket && this.#tries > firstJoinTries) return this.#askGame(signal);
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
