import { checkName, utf8 } from "./bytes.js";
import { CulvertError } from "./error.js";
import { type HearingList, maxBodySize } from "./wire/frames.js";

/** Whom each listener hears, by player. */
export type Hears = Readonly<Record<string, readonly string[]>> | ReadonlyMap<string, readonly string[]>;

export const maxHeard = 200;
const maxSize = 512 << 10;
/** Half of what a relay allows, in bytes a millisecond. Changes that come faster are merged. */
const rate = 2 << 10;
/** How long an emptied list is sent again, as its first copy may have been lost with a connection. */
const emptyListLife = 60_000;

interface Entry extends HearingList {
  size: number;
  sentSize: number;
  sentAt: number;
}

const sizeOfName = (name: string): number => utf8.encode(name).length + 8;
const sizeOf = ({ listener, speakers }: HearingList): number =>
  speakers.length === 0 ? 0 : speakers.reduce((size, speaker) => size + sizeOfName(speaker), sizeOfName(listener));

/** A director's copy of its pipe's hearing table. It sends what changes, and all of it on each new channel. */
export class HearingTable {
  readonly #entries = new Map<string, Entry>();
  readonly #unsent = new Set<Entry>();
  #size = 0;
  #allowance = maxSize;
  #allowanceAt = 0;
  #prunedAt = 0;
  #write: ((lists: HearingList[]) => void) | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** Takes all of the lists, or none. */
  set(hears: Hears): void {
    const pairs = Symbol.iterator in hears ? [...hears] : Object.entries(hears);
    const changed = pairs.flatMap(([listener, speakers]) => {
      if (typeof speakers === "string") throw new TypeError("a listener's speakers must be a list of players");
      if (speakers.length > maxHeard) throw new CulvertError("limit_reached", `a list holds at most ${maxHeard} speakers: list the nearest`);
      const old = this.#entries.get(listener)?.speakers;
      if (old?.length === speakers.length && old.every((speaker, i) => speaker === speakers[i])) return [];
      for (const name of [listener, ...speakers]) checkName("a name in the hearing table", name);
      return { listener, speakers: [...speakers], size: sizeOf({ listener, speakers }) };
    });
    const size = changed.reduce((sum, list) => sum + list.size - (this.#entries.get(list.listener)?.size ?? 0), this.#size);
    if (size > maxSize) throw new CulvertError("limit_reached", `a hearing table holds at most ${maxSize} bytes: empty some lists`);
    this.#size = size;
    for (const list of changed) {
      const entry = Object.assign(this.#entries.get(list.listener) ?? { sentSize: 0, sentAt: 0 }, list);
      this.#entries.set(list.listener, entry);
      this.#unsent.add(entry);
    }
    this.#send();
  }

  /** Gives it a channel to write to, or takes that away. */
  attach(write: ((lists: HearingList[]) => void) | undefined): void {
    this.#write = write;
    for (const entry of this.#entries.values()) this.#unsent.add(entry);
    this.#send();
  }

  #send(): void {
    clearTimeout(this.#timer);
    if (!this.#write) return;
    const now = performance.now();
    [this.#allowance, this.#allowanceAt] = [Math.min(this.#allowance + (now - this.#allowanceAt) * rate, maxSize), now];
    // Those that shrink go first, so that the relay's table is never over its limit on the way.
    const waiting = [...this.#unsent].sort((a, b) => a.size - a.sentSize - (b.size - b.sentSize) || (a.listener < b.listener ? -1 : 1));
    let [lists, used]: [Entry[], number] = [[], 0];
    for (const entry of waiting) {
      const cost = entry.size || sizeOfName(entry.listener);
      if (cost > this.#allowance) break;
      if ((used += cost) > maxBodySize - 16) {
        this.#write(lists);
        [lists, used] = [[], cost];
      }
      lists.push(entry);
      this.#unsent.delete(entry);
      [entry.sentSize, entry.sentAt, this.#allowance] = [entry.size, now, this.#allowance - cost];
    }
    if (lists.length > 0) this.#write(lists);
    if (this.#unsent.size > 0) this.#timer = setTimeout(() => this.#send(), 20);
    else if (now - this.#prunedAt >= emptyListLife) this.#prune(now);
  }

  #prune(now: number): void {
    this.#prunedAt = now;
    for (const { listener, size, sentAt } of this.#entries.values()) {
      if (size === 0 && now - sentAt >= emptyListLife) this.#entries.delete(listener);
    }
  }
}
