/** Bytes that the web platform's own functions accept. */
export type Bytes = Uint8Array<ArrayBuffer>;

/** Anything that can be sent. A string goes as UTF-8. */
export type Sendable = string | ArrayBuffer | ArrayBufferView;

/**
 * The promise made about one message.
 *
 * - `reliable`: once and in order, for as long as both stay members, whatever connection or relay is lost.
 * - `unreliable`: at most once, in any order, and dropped rather than delivered late.
 * - `sequenced`: unreliable, and never older than one already delivered from that sender.
 */
export type Delivery = "reliable" | "unreliable" | "sequenced";

/** What the game server hands a player. Pass it on unchanged. */
export interface Ticket {
  app?: string;
  match?: string;
  pipe: string;
  player: string;
  token: string;
  /** Set only by `signTicket`. */
  signature?: string;
  expiresAt?: string;
  broker?: string;
  brokerPin?: string;
  relay: {
    id?: string;
    run: string;
    region?: string;
    certificateHashes?: string[];
    endpoints: { transport: string; url: string; proxied?: boolean }[];
  };
}

export interface Permissions {
  readonly send: boolean;
  readonly receive: boolean;
}

/** A player in a pipe. */
export interface Member {
  readonly player: string;
  readonly permissions: Permissions;
  /** Whether it has lost its connection, and may be back. */
  readonly away: boolean;
  /** The game server's own text about it, such as a display name, or empty. Treat it as text, never as markup. */
  readonly metadata: string;
}

export interface Abortable {
  signal?: AbortSignal;
}
