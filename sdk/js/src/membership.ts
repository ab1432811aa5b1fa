import { Condition, Deferred } from "./async.js";
import type { CulvertError } from "./error.js";
import type { PipeEvent } from "./events.js";
import { HearingTable } from "./hearing.js";
import { Inbox } from "./inbox.js";
import { Kept } from "./kept.js";
import type { Peer } from "./peer.js";
import { Roster } from "./roster.js";
import type { Bytes, Delivery, Permissions } from "./types.js";

export interface Message {
  data: Bytes;
  delivery: Delivery;
  to: readonly string[] | undefined;
  level?: number;
  /** Counts the game's reliable messages, from 1. */
  serial: number;
}

export const noRole = { director: false, hidden: false, metadata: "" };

/** The state of a pipe that outlasts its connections. */
export class Membership {
  readonly inbox = new Inbox();
  readonly established = new Deferred<undefined>();
  readonly closed = new Deferred<CulvertError>();
  /** Aborting it ends the reconnector, and so the pipe. */
  readonly stop = new AbortController();
  /** Notified when the backlog shrinks, messages are confirmed, or the pipe rejoins or closes. */
  readonly freed = new Condition();
  readonly blocked = new Set<string>();
  readonly roster: Roster = new Roster(
    (event) => this.emit(event),
    () => this.release(),
  );
  readonly kept = new Kept(this.roster.missing);
  readonly hearing = new HearingTable();

  role = noRole;
  permissions: Permissions = { send: false, receive: false };
  /** Whether the relay of the last join has resumption. */
  resumable = false;
  /** What the last relay with resumption knew this membership by, or 0. */
  token = 0;
  /** How many reliable messages have come in it. */
  received = 0;
  /** The cost of the reliable messages that wait for a connection, or on one that has no resumption. */
  queued = 0;
  /** Reliable messages sent while reconnecting, which the backlog bounds. */
  held: Message[] = [];
  /** Why reliable messages may have been lost on a relay with no resumption, until a rejoin reports it. */
  gap: CulvertError | undefined;
  /** A pipe that is flushing takes no more messages. One that is leaving is not worth getting back. */
  stage: "open" | "flushing" | "leaving" = "open";
  error: CulvertError | undefined;

  constructor(
    readonly name: string,
    readonly player: string,
  ) {}

  /** The cost of the reliable messages that have yet to reach a relay. */
  get backlog(): number {
    return this.queued + this.kept.backlog;
  }

  get unconfirmed(): number {
    return this.held.length + this.kept.unconfirmed;
  }

  /** Whether the message with this serial, and all before it, are confirmed or given up. */
  hasSettled(serial: number): boolean {
    if (this.error) return true;
    return this.resumable ? (this.kept.oldest ?? this.held[0]?.serial ?? Infinity) > serial : this.queued === 0;
  }

  release(): void {
    this.kept.release();
    this.freed.notify();
  }

  /** Call it when a block or a permission may have changed whether a member's messages come. */
  noteFilters(peer: Peer | undefined): void {
    peer?.received?.setStopped(this.blocked.has(peer.player) || !peer.permissions.send || !this.permissions.receive);
  }

  /** Tells the game, unless it is of a loss of messages that the game has blocked. */
  emit(event: PipeEvent): void {
    if (event.type !== "gap" || !this.blocked.has(event.from)) this.inbox.push(event);
  }

  finish(error: CulvertError): void {
    this.error = error;
    this.kept.abandon();
    this.kept.lost += this.held.splice(0).length;
    this.roster.members.clear();
    this.inbox.push({ type: "closed", error });
    this.established.reject(error);
    this.closed.resolve(error);
    this.freed.notify();
  }
}
