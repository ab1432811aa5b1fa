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
  hearing?: string;
  hidden?: boolean;
  metadata?: string;
  loudest?: number;
  director?: boolean;
  joinedAt: string;
  away?: boolean;
  link: { transport: string; sealed?: boolean; rttMs: number; loss: number; drops: Record<string, number>; reconnects: number };
}

export interface Match {
  relay: RelayRef & { answered: boolean };
  pipes: string[];
  members: Member[];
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

/** An answer that something is not done. The code is empty if a proxy answered in the broker's place. */
export class Refusal extends Error {
  constructor(readonly status: number, readonly code: string, message: string) {
    super(message);
  }
}

const patience = 15_000;

/** Escapes each name in a path. No escape keeps a browser from resolving dots, which would lead to another route. */
function path(parts: TemplateStringsArray, ...names: (string | number)[]): string {
  const unfit = names.find((name) => name === "" || name === "." || name === "..");
  if (unfit !== undefined) throw new Refusal(400, "invalid_request", `nothing can have the name “${unfit}”`);
  return String.raw(parts, ...names.map((name) => encodeURIComponent(name)));
}

const query = (params: Record<string, string>) => `?${new URLSearchParams(params).toString()}`;

/** Turns the refusal with that code into nothing. */
function unless<Reply>(code: string, reply: Promise<Reply>): Promise<Reply | undefined> {
  return reply.catch((error: unknown) => {
    if (error instanceof Refusal && error.code === code) return undefined;
    throw error;
  });
}

/** What any answer may hold. */
interface Body {
  error?: { code?: string; message?: string };
  incomplete?: boolean;
}

function parse(text: string): Body | undefined {
  try {
    return JSON.parse(text) as Body;
  } catch {
    return undefined;
  }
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
      const page: { relays: Relay[]; next?: string } = await this.#get("relays" + query({ after }));
      relays.push(...page.relays);
      after = page.next;
    }
    return relays;
  }

  setDraining(relay: string, draining: boolean) {
    return this.#call(draining ? "POST" : "DELETE", path`relays/${relay}/drain`);
  }

  matches(prefix: string, after: string): Promise<{ matches: MatchRow[]; next?: string }> {
    return this.#get("admin/matches" + query({ prefix, after }));
  }

  matchesOf(player: string): Promise<{ matches: MatchRow[]; unanswered: number; truncated: boolean }> {
    return this.#get(path`admin/players/${player}/matches`);
  }

  match(app: string, name: string): Promise<Match | undefined> {
    return unless("unknown_match", this.#get(path`admin/apps/${app}/matches/${name}`));
  }

  endMatch(app: string, name: string) {
    return this.#call("DELETE", path`admin/apps/${app}/matches/${name}`);
  }

  kickPlayer(app: string, name: string, player: string) {
    return this.#call("DELETE", path`admin/apps/${app}/matches/${name}/players/${player}`);
  }

  rooms(prefix: string, after: string): Promise<{ rooms: RoomRow[]; next?: string }> {
    return this.#get("admin/rooms" + query({ prefix, after }));
  }

  room(code: string): Promise<Room | undefined> {
    return unless("unknown_room", this.#get(path`admin/rooms/${code}`));
  }

  endRoom(code: string) {
    return this.#call("DELETE", path`admin/rooms/${code}`);
  }

  kickClient(code: string, id: number) {
    return this.#call("DELETE", path`admin/rooms/${code}/clients/${id}`);
  }

  async #get<Reply>(route: string): Promise<Reply> {
    const body = await this.#call("GET", route);
    if (body?.incomplete) throw new Error("the broker or its store has just started, and is waiting to hear from the relays");
    return body as Reply;
  }

  async #call(method: string, route: string): Promise<Body | undefined> {
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(patience)]);
    const noAnswer = (cause: unknown) => {
      throw new Error(signal.aborted ? "the broker is not answering" : "the broker cannot be reached", { cause });
    };
    const response = await fetch(`v1/${route}`, { method, signal, headers: { Authorization: this.#authorization } }).catch(noAnswer);
    if (response.status === 204) return undefined;
    const body = parse(await response.text().catch(noAnswer));
    // Not response.ok, since 202 says that an order is unconfirmed.
    if (response.status === 200 && body) return body;
    const { code, message } = body?.error ?? {};
    const refusal = new Refusal(
      response.status, code ?? "", message ?? `a proxy answered in the broker's place, with status ${response.status}`,
    );
    if (response.status === 401) this.onUnauthorized(refusal);
    throw refusal;
  }
}
