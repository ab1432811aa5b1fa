import { protocolError } from "./error.js";
import type { PipeEvent } from "./events.js";
import { Assembly, Peer, ReceivedNumbers, UnreliableState } from "./peer.js";
import type { MemberJoined } from "./wire/frames.js";

/** How long a missing member has to follow to a new relay before the game is told that it is away. */
const missingGrace = 1000;
const maxRemembered = 1024;
/** Nobody comes back with the same grant after these. */
const finalReasons = ["left", "replaced", "kicked", "match_ended"];

/** How a join follows the one before: in the same membership, in another, or with no numbers in use before or after. */
export type Continuity = "resumed" | "changed" | "unnumbered";

/** The other members of a pipe, across connections and relays. It tells the game how they come and go. */
export class Roster {
  /** By player, in order of joining. While reconnecting, as last known. */
  readonly members = new Map<string, Peer>();
  readonly byId = new Map<number, Peer>();
  readonly byNumber = new Map<number, Peer>();
  readonly missing = new Set<Peer>();
  /** How long a member may be away, in milliseconds. */
  hold = 0;

  /** Those who have left and may be back, when their numbers will go on. */
  readonly #remembered = new Map<string, Peer>();
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly emit: (event: PipeEvent) => void,
    /** Called when missing members have run out of time. */
    private readonly onExpiry: () => void,
  ) {}

  /** Takes the roster of a join, and returns the members who are owed a Sync. The hold is 0 on a relay with no resumption. */
  adopt(roster: readonly MemberJoined[], continuity: Continuity, hold: number): Peer[] {
    const listed = new Map(roster.map((entry) => [entry.player, entry]));
    if (listed.size < roster.length) throw protocolError("a player is in the roster twice");
    this.hold = hold;
    this.byId.clear();
    this.byNumber.clear();
    for (const peer of this.members.values()) {
      const entry = listed.get(peer.player);
      [peer.reliable, peer.number] = [new Assembly(), 0];
      if (continuity === "resumed") {
        const same = entry ? isReturnOf(peer, entry) : this.missing.has(peer);
        if (!same) this.remove(peer);
      } else if (hold > 0 && peer.grant !== 0) {
        peer.id = 0;
        peer.missingSince = performance.now();
        peer.received?.awaitSync();
        this.missing.add(peer);
      } else {
        if (continuity === "changed") this.emit({ type: "gap", from: peer.player });
        this.missing.delete(peer);
        peer.id = 0;
        if (!entry) this.remove(peer);
      }
    }
    const unsynced = roster.flatMap((entry) => this.#seat(entry) ?? []);
    this.#expire();
    return unsynced;
  }

  /** Takes news of a member who has joined or is back, and returns that member if it is owed a Sync. */
  add(entry: MemberJoined): Peer | undefined {
    const known = this.members.get(entry.player);
    if (this.byId.get(idOf(entry)) !== (known && this.missing.has(known) ? undefined : known)) {
      throw protocolError(`member ${entry.member} was introduced twice`);
    }
    return this.#seat(entry);
  }

  markAway(peer: Peer, reason?: string): void {
    this.#disconnect(peer);
    if (!peer.away) this.emit({ type: "away", from: peer.player, ...(reason && { reason }) });
    peer.away = true;
  }

  remove(peer: Peer, reason?: string): void {
    const { player: from } = peer;
    if (peer.received?.giveUp()) this.emit({ type: "gap", from });
    this.emit({ type: "left", from, ...(reason && { reason }) });
    this.#disconnect(peer);
    this.members.delete(from);
    this.missing.delete(peer);
    if (this.byId.get(peer.id) === peer) this.byId.delete(peer.id);
    [peer.id, peer.away, peer.reliable] = [0, false, new Assembly()];
    if (peer.grant === 0 || finalReasons.includes(reason ?? "")) return;
    this.#remembered.set(from, peer);
    const [oldest = ""] = this.#remembered.keys();
    if (this.#remembered.size > maxRemembered) this.#remembered.delete(oldest);
  }

  /** For when this member has a new grant. The others take it for a newcomer, so they repeat nothing and number afresh. */
  forgetNumbers(): void {
    this.#remembered.clear();
    for (const peer of this.members.values()) {
      if (peer.grant !== 0) this.emit({ type: "gap", from: peer.player });
      [peer.received, peer.addressed, peer.owedAfter] = [undefined, 1, 0];
    }
  }

  /** Nobody is given up on while this member has no connection, as it would not hear of their return. */
  pause(): void {
    clearTimeout(this.#timer);
  }

  #seat(entry: MemberJoined): Peer | undefined {
    const { resumption } = entry;
    const peer = this.#find(entry);
    const arrived = peer.id !== idOf(entry); // as opposed to back in the same membership, whose Sync is under way
    if (resumption?.noReplay && this.missing.has(peer)) {
      if (peer.received) this.emit({ type: "gap", from: peer.player });
      [peer.received, peer.addressed, peer.grant] = [undefined, 1, 0];
    }
    [peer.metadata, peer.noReplay] = [entry.metadata ?? "", resumption?.noReplay ?? false];
    if (!this.members.has(peer.player)) this.emit({ type: "joined", from: peer.player });
    this.members.set(peer.player, peer);
    this.missing.delete(peer);
    this.#disconnect(peer);
    peer.id = idOf(entry);
    this.byId.set(peer.id, peer);
    if (resumption?.away) {
      this.markAway(peer);
    } else {
      this.byNumber.set((peer.number = entry.member), peer);
      if (peer.away) this.emit({ type: "back", from: peer.player });
      peer.away = false;
    }
    const [before, { permissions }] = [peer.permissions, entry];
    peer.permissions = permissions;
    if (before.send !== permissions.send || before.receive !== permissions.receive) this.emit({ type: "permissions", from: peer.player, permissions });
    if (!resumption?.grant) return undefined;

    if (peer.grant === 0) [peer.grant, peer.owedAfter] = [resumption.grant, resumption.yours];
    if (!peer.received) {
      peer.received = new ReceivedNumbers();
      if (!resumption.sync) peer.received.expectAfter(resumption.theirs);
    }
    if (!arrived || !resumption.sync) return undefined;
    peer.received.awaitSync();
    return peer;
  }

  /** Returns the member that an introduction is of, which may be a new one. */
  #find(entry: MemberJoined): Peer {
    const [known, remembered] = [this.members.get(entry.player), this.#remembered.get(entry.player)];
    if (known && (!entry.resumption || known.grant === 0 || (entry.resumption.noReplay && this.missing.has(known)) || isReturnOf(known, entry))) return known;
    if (known) this.remove(known);
    this.#remembered.delete(entry.player);
    if (!remembered || !isReturnOf(remembered, entry)) return new Peer(entry.player, entry.permissions);
    [remembered.permissions, remembered.owedAfter] = [entry.permissions, entry.resumption?.yours ?? 0];
    return remembered;
  }

  #disconnect(peer: Peer): void {
    this.byNumber.delete(peer.number);
    [peer.number, peer.unreliable] = [0, new UnreliableState()];
  }

  /** Announces missing members as away, and later as having left. */
  #expire(): void {
    let wait = Infinity;
    for (const peer of this.missing) {
      const absent = performance.now() - (peer.missingSince ?? 0);
      if (absent >= missingGrace) this.markAway(peer);
      if (absent >= this.hold) this.remove(peer, "connection_lost");
      else wait = Math.min(wait, (absent < missingGrace ? Math.min(missingGrace, this.hold) : this.hold) - absent);
    }
    if (wait === Infinity) return;
    this.#timer = setTimeout(() => {
      this.#expire();
      this.onExpiry();
    }, wait);
  }
}

/** A relay with no resumption names a member by its number alone. */
const idOf = ({ member, resumption }: MemberJoined): number => resumption?.id ?? member;

/** Whether an introduction is of that member, and its numbers go on. */
function isReturnOf(peer: Peer, entry: MemberJoined): boolean {
  const { grant, sync, away } = entry.resumption ?? {};
  // One who has come and gone while this member was away is listed without the sync flag.
  return idOf(entry) === peer.id || (peer.grant !== 0 && peer.grant === grant && (sync === true || away === true || !peer.received));
}
