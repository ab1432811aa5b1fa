import { type Call, fetchJSON } from "../../broker.js";
import { checkName } from "../../bytes.js";
import type { Hears } from "../../hearing.js";
import type { Abortable, Ticket } from "../../types.js";
import { normalPin } from "../agent.js";
import { node } from "../platform.js";
import { checkedKey } from "./key.js";
import type { Hearing, Match, Measurements, MemberRequest, Ranking, TicketRequest, Usage } from "./types.js";

/** An order waits for its relay, and for a broker to find that silent. */
const timeout = 30_000;

export interface BrokerOptions {
  url: string;
  apiKey: string;
  /** The hash of the broker's key, which a broker with no certificate prints at its start. */
  pin?: string | undefined;
  /** Permits an http:// URL off loopback. */
  allowPlaintext?: boolean;
}

interface OnPlayer extends Abortable {
  /** The default is all of the player's pipes. */
  pipe?: string;
}

interface WithReason extends Abortable {
  /** Up to 256 bytes of your own, which the player's SDK gets as its error's `detail`. */
  reason?: string;
}

/**
 * A game server's calls to its broker. Each rejects with a `CulvertError`. One with the reason `unconfirmed` says that an order
 * is stored, and that its relay is silent.
 */
export class Broker {
  readonly #url: string;
  readonly #apiKey: string;
  readonly #pin: string | undefined;

  constructor({ url, apiKey, pin, allowPlaintext }: BrokerOptions) {
    // The URL is not quoted until it is known to hold no password.
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username + parsed.password + parsed.search + parsed.hash !== "") {
      throw new TypeError("the broker's url must be of the form https://host:port, with no user, query or fragment");
    }
    const plain = parsed.protocol === "http:";
    if (plain && pin) throw new TypeError(`a pin cannot be checked at ${parsed.origin}: use https://, or give no pin`);
    if (plain && !allowPlaintext && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(parsed.hostname)) {
      throw new TypeError(`${parsed.origin} would carry the API key in the clear: use https://, or set allowPlaintext`);
    }
    [this.#url, this.#apiKey, this.#pin] = [parsed.href, checkedKey(apiKey), pin ? normalPin(pin) : undefined];
  }

  /** Resolves with one ticket for each member, in order. Hand each, unchanged, to its player and nobody else. */
  async tickets(request: TicketRequest, { signal }: Abortable = {}): Promise<Ticket[]> {
    return (await this.#call<{ tickets: Ticket[] }>("/v1/tokens", { method: "POST", body: request, signal })).tickets;
  }

  async ticket(match: string, member: MemberRequest, options?: Abortable): Promise<Ticket> {
    const [ticket] = (await this.tickets({ match, members: [member] }, options)) as [Ticket];
    return ticket;
  }

  /** Ranks the regions for a party. `current` is kept unless another is clearly better. */
  bestRegion(players: readonly Measurements[], { current, signal }: Abortable & { current?: string } = {}): Promise<Ranking> {
    return this.#call("/v1/regions/best", { method: "POST", body: { players, current }, signal });
  }

  async describe(match: string, { signal }: Abortable = {}): Promise<Match> {
    return this.#call(matchPath(match), { signal });
  }

  /** Each player's seconds and bytes so far. It answers for an hour after the match has ended. */
  async usage(match: string, { signal }: Abortable = {}): Promise<Usage> {
    return this.#call(`${matchPath(match)}/usage`, { signal });
  }

  async end(match: string, options: WithReason = {}): Promise<void> {
    const { reason, signal } = only(options, "reason", "signal");
    await this.#call(matchPath(match) + query({ reason }), { method: "DELETE", signal });
  }

  /** Voids the player's tickets so far. It is no ban. */
  async kick(match: string, player: string, options: OnPlayer & WithReason = {}): Promise<void> {
    const { pipe, reason, signal } = only(options, "pipe", "reason", "signal");
    await this.#call(playerPath(match, player) + query({ pipe, reason }), { method: "DELETE", signal });
  }

  mute(match: string, player: string, options?: OnPlayer): Promise<void> {
    return this.update(match, player, { send: false }, options);
  }

  unmute(match: string, player: string, options?: OnPlayer): Promise<void> {
    return this.update(match, player, { send: true }, options);
  }

  /** Changes a player in place. A change of `hearing` needs the pipe. */
  async update(match: string, player: string, change: { send?: boolean; receive?: boolean; hearing?: Hearing }, options: OnPlayer = {}): Promise<void> {
    const { pipe, signal } = only(options, "pipe", "signal");
    await this.#call(playerPath(match, player) + query({ pipe }), { method: "PATCH", body: change, signal });
  }

  /** Replaces the named listeners' lists in a pipe's hearing table, and resolves once they are in force. */
  async setHearing(match: string, pipe: string, hears: Hears, { signal }: Abortable = {}): Promise<void> {
    const body = { hears: Symbol.iterator in hears ? Object.fromEntries(hears) : hears };
    await this.#call(`${matchPath(match)}/hearing${query({ pipe })}`, { method: "PATCH", body, signal });
  }

  #call<T>(path: string, call: Call): Promise<T> {
    return fetchJSON(this.#url, path, { ...call, secret: this.#apiKey, platform: node, pin: this.#pin, timeout });
  }
}

/** A string or a misspelt name among the options would otherwise be ignored, and so widen a kick or a mute to every pipe. */
function only<Options extends object>(options: Options, ...names: (keyof Options & string)[]): Options {
  if (typeof options === "object" && Object.keys(options).every((name) => (names as string[]).includes(name))) return options;
  throw new TypeError(`the options must be an object with only { ${names.join(", ")} }`);
}

/**
 * Escaping makes text of anything, and a kick of a player who is not there succeeds. So a name that is missing, or would be
 * rewritten, must fail here. One that is empty or ".." would also lead to another route.
 */
function segment(what: string, name: string | number | bigint): string {
  if (typeof name !== "string" && typeof name !== "bigint" && !Number.isSafeInteger(name)) throw new TypeError(`${what} must be a string`);
  checkName(what, String(name));
  return encodeURIComponent(String(name));
}

const matchPath = (match: string): string => `/v1/matches/${segment("a match's name", match)}`;
const playerPath = (match: string, player: string): string => `${matchPath(match)}/players/${segment("a player's name", player)}`;

/** Null is the same as leaving a field out, as it is in a body. An empty pipe is refused, since leaving it out would widen a kick. */
function query({ pipe, reason }: { pipe?: string | null | undefined; reason?: string | null | undefined }): string {
  const fields = [];
  if (pipe !== undefined && pipe !== null) fields.push(`pipe=${segment("a pipe's name", pipe)}`);
  if (reason) fields.push(new URLSearchParams({ reason }).toString());
  return fields.length > 0 ? `?${fields.join("&")}` : "";
}
