import { Condition, Deferred } from "./async.js";
import type { CulvertError } from "./error.js";
import { Inbox } from "./inbox.js";
import type { Peer } from "./roster.js";
import type { Bytes, Delivery, Permissions } from "./types.js";

export interface Message {
  data: Bytes;
  delivery: Delivery;
  to: readonly string[] | undefined;
}

/** The state of a pipe that outlasts its connections. */
export class Membership {
  readonly inbox = new Inbox();
  readonly established = new Deferred<undefined>();
  readonly closed = new Deferred<CulvertError>();
  /** Aborting it ends the reconnector, and so the pipe. */
  readonly stop = new AbortController();
  /** Notified when the backlog shrinks or the pipe closes. */
  readonly freed = new Condition();
  readonly blocked = new Set<string>();

  permissions: Permissions = { send: false, receive: false };
  /** By player. While reconnecting, as last known. */
  members = new Map<string, Peer>();
  /** The cost of the reliable messages that have yet to be handed to a connection. */
  backlog = 0;
  /** Reliable messages sent while reconnecting, which the backlog bounds. */
  held: Message[] = [];
  /** Why reliable messages may have been lost, until a rejoin reports it. */
  gap: CulvertError | undefined;
  leaving = false;
  error: CulvertError | undefined;

  constructor(
    readonly name: string,
    readonly player: string,
  ) {}

  finish(error: CulvertError): void {
    this.error = error;
    this.held = [];
    this.members.clear();
    this.inbox.push({ type: "closed", error });
    this.established.reject(error);
    this.closed.resolve(error);
    this.freed.notify();
  }
}
