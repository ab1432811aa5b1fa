import { Deferred } from "./async.js";
import { CulvertError, messageOf, protocolError } from "./error.js";
import { Link } from "./link/link.js";
import { Outbox } from "./link/outbox.js";
import type { StreamEnd } from "./stream.js";
import type { Connect } from "./transport/race.js";
import { canCount, canHaveRoles, canJoinParts, canResume, canShare, canStream, type ChannelFrame, type Incoming, version } from "./wire/frames.js";

interface ChannelHandler {
  handle(frame: ChannelFrame): void;
  end(cause: CulvertError): void;
}

/** One pooled connection, from its dial on. Frames queue in its outbox while it dials. */
export class Connection {
  readonly outbox = new Outbox();
  readonly streams = new Map<number, StreamEnd>();
  /** Resolves at the relay's Welcome, and rejects if the connection ends first. */
  readonly welcomed = new Deferred<undefined>();
  /** Undefined until the relay's Welcome. */
  capabilities: number | undefined;
  link: Link | undefined;

  readonly #channels = new Map<number, ChannelHandler>();
  readonly #hangUp = new AbortController();
  readonly #openedAt = performance.now();
  readonly #unpool: () => void;
  #reservations = 0;
  #lastChannel = 0;
  #lastStream = -1;

  constructor(connect: Connect, unpool: () => void) {
    this.#unpool = unpool;
    this.outbox.control({ type: "hello", capabilities: canStream | canJoinParts | canCount | canResume | canHaveRoles | canShare });
    void this.#run(connect).then((cause) => {
      unpool();
      this.welcomed.reject(cause);
      for (const channel of this.#channels.values()) channel.end(cause);
    });
  }

  /** How long the relay has not been heard from. A dial that is not answered counts. */
  get silence(): number {
    return this.link?.silence ?? performance.now() - this.#openedAt;
  }

  /** Returns the new channel's number. */
  addChannel(handler: ChannelHandler): number {
    this.#channels.set(++this.#lastChannel, handler);
    return this.#lastChannel;
  }

  /** Forgets a channel that has ended, and hangs up if it was the last. Away keeps its membership for another channel. */
  removeChannel(channel: number, away: boolean): void {
    this.outbox.control({ type: "leave", channel, away }); // a relay ignores it if the channel has ended
    this.#channels.delete(channel);
    this.#closeIfUnused();
  }

  /** Keeps the connection open for a channel that is to come. Returns what ends that, to be called once. */
  reserve(): () => void {
    this.#reservations++;
    return () => {
      this.#reservations--;
      this.#closeIfUnused();
    };
  }

  /** Writes what can go at once, and then Close. */
  close(cause: CulvertError): void {
    this.#unpool();
    this.#hangUp.abort(cause);
    this.link?.close(cause);
  }

  /** Ends a connection that seems dead, unless that could lose messages. */
  abandon(): void {
    if (!this.link || ((this.capabilities ?? canResume) & canResume) === 0) return;
    this.close(new CulvertError("timeout", "the relay is up, and does not answer on this connection", { temporary: true }));
  }

  #closeIfUnused(): void {
    if (this.#channels.size + this.#reservations === 0) this.close(new CulvertError("left"));
  }

  nextStreamNumber(): number {
    return (this.#lastStream += 2);
  }

  async #run(connect: Connect): Promise<CulvertError> {
    try {
      const transport = await connect(this.#hangUp.signal);
      this.link = new Link(transport, this.outbox, (frame) => this.#handle(frame));
      if (this.#hangUp.signal.aborted) this.link.close(this.#hangUp.signal.reason as CulvertError);
      return await this.link.ended;
    } catch (error) {
      return error instanceof CulvertError ? error : new CulvertError("unreachable", messageOf(error), { temporary: true });
    }
  }

  #handle(frame: Incoming): void {
    if (frame.type === "welcome") {
      if (frame.version !== version) {
        throw new CulvertError("unsupported_version", `the relay chose version ${frame.version}: upgrade the SDK`);
      }
      this.capabilities = frame.capabilities;
      this.welcomed.resolve(undefined);
    } else if (this.capabilities === undefined && frame.type !== "data") {
      throw protocolError("the first frame must be Welcome");
    } else if ("channel" in frame) {
      this.#channels.get(frame.channel)?.handle(frame);
    } else if ("stream" in frame) {
      this.streams.get(frame.stream)?.handle(frame);
    }
  }
}
