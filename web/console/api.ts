// The broker's admin routes, as docs/openapi.yaml describes them.

export interface Usage {
  at: string;
  matches: number;
  rooms: number;
  bytesIn: number;
  bytesOut: number;
  processor?: number;
  drops?: Record<string, number>;
}

export interface Relay {
  id: string;
  run: string;
  region: string;
  regionName?: string;
  state: string;
  connections: number;
  capacity: number;
  usage?: Usage;
}

export interface RelayRef {
  id: string;
  region: string;
}

export interface MatchRow {
  app: string;
  match: string;
  members: number;
  relay: RelayRef;
}

export interface Member {
  player: string;
  pipe: string;
  send: boolean;
  receive: boolean;
  joinedAt: string;
  link: { transport: string; sealed?: boolean; rttMs: number; loss: number; drops: Record<string, number>; reconnects: number };
}

export interface RoomDetails {
  displayName: string;
  maximumClients: number;
  connectedClientCount: number;
  metadata: Record<string, string>;
}

export interface RoomRow {
  code: string;
  relay: RelayRef;
  listing?: RoomDetails;
}

export interface Room extends RoomDetails {
  relay: RelayRef;
  listed: boolean;
  persistent: boolean;
  hasHost: boolean;
  clients: number[];
}

/** The app of every room's own match. */
export const roomApp = ":rooms";

/** The broker's own answer that it will not do something. */
export class Refusal extends Error {
  constructor(readonly code: string, message: string) {
    super(message);
  }
}

const patience = 15_000;

/** Escapes each name in a path. */
function path(parts: TemplateStringsArray, ...names: (string | number)[]): string {
  return String.raw(parts, ...names.map((name) => encodeURIComponent(name)));
}

export class Api {
  readonly #authorization: string;

  constructor(token: string, readonly signal: AbortSignal, readonly onUnauthorized: (refusal: Refusal) => void) {
    // A header holds bytes, and the broker compares UTF-8.
    this.#authorization = "Bearer " + String.fromCharCode(...new TextEncoder().encode(token));
  }

  async relays(): Promise<Relay[]> {
    const relays: Relay[] = [];
    for (let after: string | undefined = ""; after !== undefined; ) {
      const page: { relays: Relay[]; next?: string } = await this.#get(path`relays?after=${after}`);
      relays.push(...page.relays);
      after = page.next;
    }
    return relays;
  }

  setDraining(relay: string, draining: boolean) {
    return this.#call(draining ? "POST" : "DELETE", path`relays/${relay}/drain`);
  }

  matches(prefix: string, after: string): Promise<{ matches: MatchRow[]; next?: string }> {
    return this.#get(path`admin/matches?prefix=${prefix}&after=${after}`);
  }

  matchesOf(player: string): Promise<{ matches: MatchRow[]; unanswered: number; truncated: boolean }> {
    return this.#get(path`admin/players/${player}/matches`);
  }

  match(app: string, name: string): Promise<{ relay: RelayRef & { answered: boolean }; pipes: string[]; members: Member[] }> {
    return this.#get(path`admin/apps/${app}/matches/${name}`);
  }

  endMatch(app: string, name: string) {
    return this.#call("DELETE", path`admin/apps/${app}/matches/${name}`);
  }

  kickPlayer(app: string, name: string, player: string) {
    return this.#call("DELETE", path`admin/apps/${app}/matches/${name}/players/${player}`);
  }

  rooms(prefix: string, after: string): Promise<{ rooms: RoomRow[]; next?: string }> {
    return this.#get(path`admin/rooms?prefix=${prefix}&after=${after}`);
  }

  room(code: string): Promise<Room> {
    return this.#get(path`admin/rooms/${code}`);
  }

  endRoom(code: string) {
    return this.#call("DELETE", path`admin/rooms/${code}`);
  }

  kickClient(code: string, id: number) {
    return this.#call("DELETE", path`admin/rooms/${code}/clients/${id}`);
  }

  async #get<Reply>(route: string): Promise<Reply> {
    return (await (await this.#call("GET", route)).json()) as Reply;
  }

  async #call(method: string, route: string): Promise<Response> {
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(patience)]);
    const response = await fetch(`v1/${route}`, { method, signal, headers: { Authorization: this.#authorization } }).catch(
      (cause: unknown) => {
        throw new Error("the broker cannot be reached", { cause });
      },
    );
    if (response.ok) return response;
    // A proxy may answer in the broker's place.
    const body = (await response.json().catch(() => ({}))) as { error?: { code: string; message: string } };
    const refusal = new Refusal(body.error?.code ?? "", body.error?.message ?? `the answer had status ${response.status}`);
    if (response.status === 401) this.onUnauthorized(refusal);
    throw refusal;
  }
}
