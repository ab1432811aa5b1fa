import { concat } from "./bytes.js";
import { protocolError } from "./error.js";
import type { Tally } from "./inbox.js";
import type { Bytes, Permissions } from "./types.js";
import type { Data } from "./wire/frames.js";

/** An unfinished message. */
class Assembly {
  #parts: Bytes[] = [];
  #size = 0;
  #first: Data | undefined;

  /** Returns the whole message with its last part. A part of another message discards one that its sender gave up. */
  add(part: Data, limit: number): Bytes | undefined {
    if (part.delivery !== this.#first?.delivery || part.seq !== this.#first.seq) {
      [this.#parts, this.#size, this.#first] = [[], 0, part];
    }
    this.#size += part.payload.length;
    if (this.#size > limit) {
      if (part.delivery === "reliable") throw protocolError(`a message is over ${limit} bytes`);
      [this.#parts, this.#first] = [[], part.more ? part : undefined]; // another member's doing must not cost the connection
      return undefined;
    }
    if (part.more) {
      if (part.payload.length > 0) this.#parts.push(part.payload.slice()); // a view would keep its whole chunk
      return undefined;
    }
    const whole = concat([...this.#parts, part.payload]);
    [this.#parts, this.#first] = [[], undefined];
    return whole;
  }
}

/** Another member, as one channel knows it. */
export class Peer {
  readonly reliable = new Assembly();
  readonly large = new Assembly();
  readonly tallies: Record<"unreliable" | "sequenced", Tally> = { unreliable: { newest: 0 }, sequenced: { newest: 0 } };
  /** How many messages this member has addressed to it. */
  readonly addressed = { unreliable: 0, sequenced: 0 };
  lastSequenced = 0;

  constructor(
    readonly number: number,
    readonly player: string,
    public permissions: Permissions,
  ) {}
}

/** The other members of one channel, by number. */
export class Roster extends Map<number, Peer> {
  /** The highest member number introduced. */
  newest = 0;
  /** True from the relay's Joined until the channel ends. */
  live = false;
}
