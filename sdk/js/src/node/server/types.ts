import type { Measurement } from "../../regions.js";

export type Hearing = "all" | "listed" | "everything";

export interface Role {
  hearing?: Hearing;
  /** Keeps it out of every other player's roster and events. It cannot send. */
  hidden?: boolean;
  /** Up to 1 KiB of your own text, which every roster shows. */
  metadata?: string;
  /** How many speakers it gets at a time, of the messages that carry a level. */
  loudest?: number;
  /** Lets it write the pipe's hearing table. */
  director?: boolean;
}

/** One ticket to issue. */
export interface MemberRequest extends Role {
  player: string;
  pipe: string;
  /** These two are true by default. */
  send?: boolean;
  receive?: boolean;
  /** Lets its address be revealed to other members who have this too. */
  direct?: boolean;
  bytesPerSecond?: number;
}

/** What one player's `findRegion` measured. */
export interface Measurements {
  regions: Measurement[];
}

export interface TicketRequest {
  match: string;
  members: readonly MemberRequest[];
  /** Where a new match is placed. */
  region?: string;
  /** In place of `region`: the party's measurements, to place it by. */
  players?: readonly Measurements[];
  stayInRegion?: boolean;
  /** How long the tickets can wait to be used. The default is 300. */
  ttlSeconds?: number;
}

export interface Ranking {
  /** Empty if no region has room. */
  best: string;
  /** Best first. Scores are in milliseconds. */
  ranking: { region: string; score: number; reason: string; unreached?: number }[];
}

export interface MatchMember extends Role {
  player: string;
  pipe: string;
  send: boolean;
  receive: boolean;
  direct: boolean;
  joinedAt: string;
  away?: boolean;
  link: { transport: string; sealed: boolean; rttMs: number; loss: number; drops: Record<string, number>; reconnects: number };
}

export interface Match {
  match: string;
  /** If it has not answered, the lists are empty. */
  relay: { id: string; region: string; answered: boolean };
  pipes: string[];
  members: MatchMember[];
}

export interface Totals {
  seconds: number;
  bytesSent: number;
  bytesReceived: number;
}

export interface Usage {
  match: string;
  instance: string;
  ended: boolean;
  players: (Totals & { player: string })[];
}

interface MatchData {
  app: string;
  match: string;
  /** New each time that a match's name is reused. */
  instance: string;
}

interface MemberData extends MatchData {
  pipe: string;
  player: string;
}

interface Event<Type, Data> {
  /** The same for each delivery of the event. */
  id: string;
  type: Type;
  timestamp: string;
  data: Data;
}

/** Later versions add types, so ignore those that you do not know. */
export type WebhookEvent =
  | Event<"match.started" | "match.moved", MatchData & { relay: string; region: string }>
  | Event<"match.ended", MatchData & { reason: string; message?: string }>
  | Event<"member.joined" | "member.returned", MemberData>
  | Event<"member.away", MemberData & { reason: string }>
  | Event<"member.left", MemberData & Totals & { reason: string; message?: string }>;
