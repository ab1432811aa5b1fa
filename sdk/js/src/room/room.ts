import { abortable, sleep, withDeadline } from "../async.js";
import { type Call, fetchJSON } from "../broker.js";
import { copyOf } from "../bytes.js";
import { CulvertError } from "../error.js";
import { signRequest } from "../roomkey.js";
import type { Abortable, Delivery, Sendable, Ticket } from "../types.js";
import type { RoomEvent } from "./events.js";
import { deliveries, type Session } from "./session.js";

/** The largest payloads, in bytes, that reach every kind of player. */
export const maxPayload: Readonly<Record<Delivery, number>> = { reliable: 2_744_314, unreliable: 1343, sequenced: 1340 };

/** Unsent bytes at which a reliable send waits, and at which it fails. */
const waitAt = 1 << 20;
const maxUnsent = 16 << 20;
/** A WebSocket does not say when it has drained. */
const drainCheck = 10;
const closeTimeout = 5000;
const allClients = -1;

export interface RoomSendOptions {
  /** The default is `reliable`. */
  delivery?: Delivery;
}

/** Asks for a ticket that lasts as long as someone is in the room. */
export interface RoomMember {
  player: string;
  pipe: string;
  /** A client's id. Leave it out for the host. */
  virtualClientId?: number;
  send?: boolean;
  receive?: boolean;
  bytesPerSecond?: number;
}

/**
 * A place in a room, as its host or as a client. Clients talk to the host alone, and the host to any of them.
 * It stays valid when a client becomes the host. Its state may be ahead of the events that have been taken.
 */
export class Room implements AsyncIterable<RoomEvent> {
  readonly #session: Session;
  #draining: Promise<void> | undefined;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** What others join with, in upper case. */
  get code(): string {
    return this.#session.code;
  }

  get isHost(): boolean {
    return this.#session.role === "host";
  }

  /** A host's clients, in order of id. A client is never told of the others. */
  get clients(): number[] {
    return [...this.#session.clients];
  }

  /** Authorises the host's calls to the room API. A client has none. */
  get hostToken(): string {
    return this.#session.hostToken;
  }

  /** Resolves with why the room closed, and never rejects. `kicked` is also an ephemeral room's host leaving, as the relay words both alike. */
  get closed(): Promise<CulvertError> {
    return this.#session.ended.promise;
  }

  /** Why the room has closed, or undefined while it is open. */
  get error(): CulvertError | undefined {
    return this.#session.error;
  }

  /**
   * Yields events as they come, until `closed` has been taken. Each goes to one taker. Keep taking them: past 1 MiB
   * the oldest unreliable messages are dropped, and past 64 MiB the room closes.
   */
  events({ signal }: Abortable = {}): AsyncIterableIterator<RoomEvent> {
    return this.#session.events.iterate(signal);
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<RoomEvent> {
    return this.events();
  }

  /** Takes the next event if one is waiting, for a game loop to call every frame. */
  poll(): RoomEvent | undefined {
    return this.#session.events.poll();
  }

  /** Sends from a client, as `send` does. It fails with `no_host` between hosts, and what is then on its way is lost. */
  async sendToHost(data: Sendable, { delivery = "reliable" }: RoomSendOptions = {}): Promise<void> {
    await this.#send(undefined, data, delivery);
  }

  /**
   * Sends a copy of the data from the host to a client, at once and in the order of the calls. A reliable send
   * resolves when there is room for more. Other data is dropped while the connection is behind.
   */
  async send(id: number, data: Sendable, { delivery = "reliable" }: RoomSendOptions = {}): Promise<void> {
    await this.#send(checkId(id), data, delivery);
  }

  /** Sends from the host to every client, uploading once. See `send`. */
  async broadcast(data: Sendable, { delivery = "reliable" }: RoomSendOptions = {}): Promise<void> {
    await this.#send(allClients, data, delivery);
  }

  /** Removes a client, in order with the host's reliable messages. `disconnected` comes at once, and nothing after it. */
  kick(id: number): void {
    this.#need("host");
    this.#session.socket.send({ type: "Kick", clientId: checkId(id) });
    this.#session.forget(id);
  }

  /**
   * Gets the host a ticket to a pipe for each member, in order, to pass on through the room. Only the program that is
   * in the room as that member can spend it. It needs a broker.
   */
  async tickets(members: RoomMember[], { signal }: Abortable = {}): Promise<Ticket[]> {
    return (await this.#call<{ tickets: Ticket[] }>("/tickets", { method: "POST", body: { members }, signal })).tickets;
  }

  /** Lets the host mute or deafen a player, in one pipe or in all. The change is in force when it resolves. */
  async setPermissions(player: string, change: { send?: boolean; receive?: boolean }, options: Abortable & { pipe?: string } = {}): Promise<void> {
    const { pipe, signal } = options;
    const path = `/players/${encodeURIComponent(player)}${pipe === undefined ? "" : `?pipe=${encodeURIComponent(pipe)}`}`;
    await this.#call(path, { method: "PATCH", body: change, signal }, player, pipe);
  }

  /** Leaves, after what was sent. It rejects if the relay has not had all of that in 5 s, having left all the same. */
  async close(): Promise<void> {
    if (this.#session.error) return;
    this.#session.end(new CulvertError("left"));
    const unconfirmed = () => new CulvertError("timeout", "left before the relay had taken every reliable message");
    const closed = this.#session.socket.closed.promise;
    if (!(await withDeadline(closeTimeout, unconfirmed, undefined, (signal) => abortable(closed, signal)))) {
      throw unconfirmed();
    }
  }

  /** Makes a signed request as the host, to a path below the room's own that holds the names given. */
  async #call<T>(path: string, call: Call, player = "", pipe = ""): Promise<T> {
    this.#need("host");
    const api = this.#session.options.url.replace(/^ws/i, "http").replace(/\/v1\/rooms\/?$/, "");
    const secret = this.hostToken;
    return fetchJSON<T>(api, `/rooms/${this.code}${path}`, { ...call, secret, headers: await signRequest(secret, player, pipe, call.body) });
  }

  /** With no client id, it goes to the host. */
  async #send(clientId: number | undefined, data: Sendable, delivery: Delivery): Promise<void> {
    const [gameChannel, payload] = [deliveries.indexOf(delivery), copyOf(data)];
    if (gameChannel < 0) throw new TypeError(`a room has no delivery "${delivery}"`);
    if (payload.length > maxPayload[delivery]) {
      const limit = `a room's limit of ${maxPayload[delivery]} for ${delivery} messages`;
      throw new CulvertError("too_large", `${payload.length} bytes is over ${limit}`);
    }
    this.#need(clientId === undefined ? "client" : "host");
    const { socket } = this.#session;
    if (delivery !== "reliable" && (socket.isBehind() || socket.unsent > maxUnsent)) return;
    if (socket.unsent > maxUnsent) {
      throw new CulvertError("backlog_full", "16 MiB are unsent: await each reliable send", { temporary: true });
    }
    socket.send(
      clientId === undefined
        ? { type: "ClientData", gameChannel, payload }
        : { type: "HostData", clientId, gameChannel, payload },
    );
    if (delivery === "reliable" && socket.unsent > waitAt) await this.#drained();
  }

  /** One timer serves every send that waits. A promotion changes the socket, and so ends the wait. */
  #drained(): Promise<void> {
    const wait = async () => {
      while (!this.#session.error && this.#session.socket.unsent > waitAt) await sleep(drainCheck);
      if (this.#session.error && this.#session.error.reason !== "left") throw this.#session.error;
    };
    return (this.#draining ??= wait().finally(() => (this.#draining = undefined)));
  }

  #need(wanted: "host" | "client"): void {
    const { error, role, hostAway } = this.#session;
    if (error) throw error;
    if (wanted === "host" && role !== "host") throw new CulvertError("not_permitted", "only the room's host can do this");
    if (wanted === "client" && role === "host") {
      throw new CulvertError("not_permitted", "this is the room's host: use send or broadcast");
    }
    if (wanted === "client" && (role !== "client" || hostAway)) {
      throw new CulvertError("no_host", "the room has no host for now", { temporary: true });
    }
  }
}

function checkId(id: number): number {
  if (id !== (id | 0) || id < 1) throw new RangeError(`${id} is not a client id: they count from 1`);
  return id;
}
