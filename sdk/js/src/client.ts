import { abortable } from "./async.js";
import { browser } from "./browser.js";
import { BrokerContact } from "./contact.js";
import { Connection } from "./connection.js";
import { CulvertError, messageOf } from "./error.js";
import { Membership } from "./membership.js";
import { onPageHide } from "./page.js";
import { Pipe } from "./pipe.js";
import type { Platform } from "./platform.js";
import { leftError, Reconnector, type ReconnectorOptions } from "./reconnector.js";
import { checkTicket } from "./ticket.js";
import { connectorFor, defaultTransports } from "./transport/race.js";
import type { TransportName } from "./transport/transport.js";
import type { Abortable, Ticket } from "./types.js";

export interface ClientOptions {
  /**
   * Asks the game for another ticket to the same pipe, when the old one was stale before its first use or the broker cannot
   * renew it. Without it, such a pipe closes. After a pipe's first join a rejection means "try again later", unless it is a
   * `CulvertError` with the reason `kicked` or `match_ended`.
   */
  newTicket?: (old: Ticket, options: { signal: AbortSignal }) => Ticket | Promise<Ticket>;
  /** How long a lost pipe is tried for before it closes, in milliseconds. The default is 5 minutes. */
  reconnectTimeout?: number;
  /** Tried in order, each shortly after the one before. The default is WebTransport, then WebSocket, and the reverse in WebKit. Node has only WebSocket. */
  transports?: readonly TransportName[];
  /** @internal */
  platform?: Platform;
}

/** Holds a player's pipes. Those on one relay share a connection, which is opened by the first and closed after the last. */
export class Client {
  readonly #reconnecting: ReconnectorOptions;
  readonly #transports: readonly TransportName[];
  readonly #platform: Platform;
  readonly #connections = new Map<string, Connection>();
  readonly #contacts = new Map<string, BrokerContact>();
  readonly #pipes = new Set<Pipe>();
  #closed = false;

  constructor(options: ClientOptions = {}) {
    const { newTicket, reconnectTimeout = 300_000, transports = defaultTransports(), platform = browser } = options;
    const transportNames = Object.keys(platform.dials);
    if (transports.length === 0 || transports.some((name) => !transportNames.includes(name))) {
      throw new TypeError(`transports must list some of ${transportNames.join(", ")}`);
    }
    [this.#transports, this.#platform] = [[...transports], platform];
    this.#reconnecting = {
      newTicket,
      reconnectTimeout,
      connectionFor: (ticket) => this.#connectionFor(ticket),
      contactWith: (broker, pin) => this.#contactWith(broker, pin),
    };
  }

  /** Spends a ticket and resolves with its pipe, with the roster known. The signal bounds the join alone. */
  async join(ticket: Ticket, { signal }: Abortable = {}): Promise<Pipe> {
    signal?.throwIfAborted();
    if (this.#closed) throw new CulvertError("left", "the client is closed: make a new one");
    const membership = new Membership(checkTicket(ticket).pipe, ticket.player);
    const reconnector = new Reconnector(membership, ticket, this.#reconnecting);
    const pipe = new Pipe(membership, reconnector);
    this.#pipes.add(pipe);
    const stopListening = onPageHide((cached) => reconnector.hide(cached));
    reconnector.run().catch((error: unknown) => {
      stopListening();
      this.#pipes.delete(pipe);
      membership.finish(error instanceof CulvertError ? error : new CulvertError("unreachable", messageOf(error), { cause: error }));
    });
    try {
      await abortable(membership.established.promise, signal);
    } catch (error) {
      membership.stop.abort(leftError());
      throw error;
    }
    return pipe;
  }

  /** Closes every pipe. It rejects if the last messages of one were not confirmed. */
  async close(): Promise<void> {
    this.#closed = true;
    const closing = [...this.#pipes].map((pipe) => pipe.close());
    await Promise.allSettled(closing);
    await Promise.all(closing);
  }

  #contactWith(broker: string, pin: string | undefined): BrokerContact {
    const key = JSON.stringify([broker, pin]);
    const contact = this.#contacts.get(key) ?? new BrokerContact(broker, { platform: this.#platform, pin });
    this.#contacts.set(key, contact);
    return contact;
  }

  #connectionFor({ relay, app, player }: Ticket): Connection {
    // With the endpoints in the key, a forged ticket cannot draw an honest one's token to somewhere else.
    const key = JSON.stringify([relay.run, relay.endpoints.map(({ transport, url }) => [transport, url]), app, player]);
    const pooled = this.#connections.get(key);
    if (pooled) return pooled;
    const connection: Connection = new Connection(connectorFor(relay, this.#transports, this.#platform), () => {
      if (this.#connections.get(key) === connection) this.#connections.delete(key);
    });
    this.#connections.set(key, connection);
    return connection;
  }
}
