import { concat } from "./bytes.js";
import { protocolError } from "./error.js";
import type { Tally } from "./inbox.js";
import type { Bytes, Permissions } from "./types.js";
import { type Data, numberStep } from "./wire/frames.js";

/** An unfinished message. */
export class Assembly {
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

/** What is known of a member's unreliable and sequenced messages. It starts afresh when either end has a new connection. */
export class UnreliableState {
  readonly large = new Assembly();
  readonly tallies: Record<"unreliable" | "sequenced", Tally> = { unreliable: { newest: 0 }, sequenced: { newest: 0 } };
  /** How many messages this member has addressed to it. */
  readonly addressed = { unreliable: 0, sequenced: 0 };
  lastSequenced = 0;
}

/** A sender's broadcasts, or the messages that it addresses to this member. */
interface Series {
  last: number;
  /** The number that the next must follow, or undefined if some may have been withheld on purpose. */
  expected: number | undefined;
}

/** Finds the repeats and the losses among one sender's numbered messages. */
export class ReceivedNumbers {
  readonly #broadcasts: Series = { last: 0, expected: undefined };
  readonly #addressed: Series = { last: 1, expected: undefined };
  /** True from when messages may have been lost with a membership, until the sender's Sync. */
  #awaitingSync = false;
  #reported = false;
  #stopped = false;

  /** Starts to look for losses, among the broadcasts after the given one. */
  expectAfter(broadcast: number): void {
    [this.#broadcasts.expected, this.#addressed.expected] = [broadcast, 1];
  }

  /** Says whether a block or a permission stops the sender's messages now. Those are not losses. */
  setStopped(stopped: boolean): void {
    this.#stopped = stopped;
    if (stopped) this.#broadcasts.expected = this.#addressed.expected = undefined;
  }

  awaitSync(): void {
    [this.#awaitingSync, this.#reported] = [true, false];
  }

  take(number: number): "next" | "repeat" | "afterLoss" {
    const series = number % numberStep === 0 ? this.#broadcasts : this.#addressed;
    if (number <= series.last) return "repeat";
    return this.#advance(series, number, numberStep) ? "afterLoss" : "next";
  }

  /** Takes a Sync, and returns whether it shows a loss that has not been reported. */
  sync(broadcast: number, addressed: number): boolean {
    const losses = [this.#advance(this.#broadcasts, broadcast, 0), this.#advance(this.#addressed, addressed, 0)];
    this.#awaitingSync = false;
    return losses.includes(true);
  }

  /** Returns whether there may be a loss that has not been reported, and takes it as reported. */
  giveUp(): boolean {
    const news = this.#awaitingSync && !this.#reported && !this.#stopped;
    this.#reported ||= news;
    return news;
  }

  #advance(series: Series, number: number, step: number): boolean {
    const lost = series.expected !== undefined && number > series.expected + step && this.giveUp();
    [series.last, series.expected] = [number, this.#stopped ? undefined : number];
    return lost;
  }
}

/** Another member, for as long as it has one grant. */
export class Peer {
  /** Names it in reliable messages. It is 0 while the member is missing, or has left. */
  id = 0;
  /** Names its connection. It is 0 while it has none. */
  number = 0;
  /** It is 0 for a member that cannot resume. */
  grant = 0;
  /** Whether the game has been told that it is away. */
  away = false;
  metadata = "";
  /** Whether the two members are owed nothing on another relay. */
  noReplay = false;
  /** When a change of relay left it behind. */
  missingSince: number | undefined;

  reliable = new Assembly();
  unreliable = new UnreliableState();
  /** Undefined until a relay that numbers messages has introduced it. */
  received: ReceivedNumbers | undefined;
  /** The number of the last reliable message addressed to it. */
  addressed = 1;
  /** The number of the last broadcast that it is not owed. */
  owedAfter = 0;

  constructor(
    readonly player: string,
    public permissions: Permissions,
  ) {}
}
