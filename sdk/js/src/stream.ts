import { Condition, Deferred } from "./async.js";
import { copyOf } from "./bytes.js";
import { CulvertError, messageOf, protocolError } from "./error.js";
import { minPart } from "./link/lanes.js";
import type { Outbox, Source } from "./link/outbox.js";
import { Queue } from "./queue.js";
import type { Sharer, Sharers } from "./share.js";
import type { Bytes, Sendable } from "./types.js";
import { encode, maxPartSize, partOverhead, type StreamFrame } from "./wire/frames.js";

/** The most of a stream that waits to be read. */
const receiveWindow = 1 << 20;
/** The most that waits to be sent before a write does. */
const sendBacklog = 256 << 10;
/** More credit than two receivers of the same speed differ by. */
const leastIdle = 64 << 10;

/**
 * Bytes to and from one other member. It takes what the link has spare, and a slow reader slows its writer.
 * It does not outlive a reconnection of either member.
 */
export interface PipeStream {
  /** The member at the other end, as the relay verified it. */
  readonly player: string;
  readonly label: string;
  /** Ends only after everything that the other member wrote, and errors otherwise. Cancelling it discards the rest. */
  readonly readable: ReadableStream<Bytes>;
  /** Closing it leaves `readable` open. Aborting it is `refuse`. */
  readonly writable: WritableStream<Sendable>;
  /** Ends the stream both ways. Writes made so far are still delivered. It is implied once both sides have ended. */
  close(): void;
  /** Ends the stream and discards what it has yet to send. The other member gets `refused` with the message. */
  refuse(message?: string): void;
  /**
   * Says that what is written from now on is the named content, from an offset. Streams of one pipe that reach the same offset
   * of the same content are uploaded once, so a name must always mean the same bytes, as a hash does. They wait briefly for each other.
   * It returns false, and the stream goes by itself, if the relay cannot share or an earlier write has yet to leave.
   */
  share(content: string, offset: number): boolean;
}

/** Another member's offer of a stream. */
export interface StreamOffer {
  readonly player: string;
  /** What the opener says the stream is for. */
  readonly label: string;
  accept(): PipeStream;
  refuse(message?: string): void;
}

/** This member's end of a stream. */
export class StreamEnd implements Source, Sharer {
  /** Settles when the other member accepts or refuses. */
  readonly accepted = new Deferred<undefined>();
  /** Resolves once its last frame has been handed to the link. */
  readonly finished = new Deferred<undefined>();

  readonly #outbox: Outbox;
  readonly id: number;
  readonly #sharers: Sharers | undefined;
  readonly #player: string;
  readonly #label: string;
  readonly #changed = new Condition();
  #error: CulvertError | undefined;
  #stream: PipeStream | undefined;
  #writable: WritableStreamDefaultController | undefined;
  /** Set once this member has closed it. */
  #closing = false;

  readonly #inbound = new Queue<Bytes>();
  #uncredited = 0;
  #owed = 0;
  #gotEnd = false;
  /** Set once this member has read to the end, or cancelled. */
  #doneReading = false;

  readonly #outbound = new Queue<Bytes>();
  /** Bytes of its first chunk that have gone. */
  #offset = 0;
  #backlog = 0;
  #credit = 0;
  /** The most credit that it has had. */
  #window = 0;
  #ending = false;
  /** The writes that have been made, those of them that the writable has passed on, and the last before a close. */
  readonly #writes = { made: 0, queued: 0, last: Infinity };
  /** Frames that follow the data. */
  #tail: StreamFrame[] = [];

  constructor(outbox: Outbox, id: number, player: string, label: string, sharers?: Sharers) {
    this.#outbox = outbox;
    this.#sharers = sharers;
    this.id = id;
    this.#player = player;
    this.#label = label;
  }

  /** Closes the stream if this member has finished writing, and resolves once that data has gone. */
  async flush(): Promise<void> {
    if (!this.#ending && !this.#closing) return;
    this.#close();
    await this.finished.promise;
  }

  asOffer(): StreamOffer {
    const accept = (): PipeStream => {
      if (!this.accepted.settled) {
        this.#outbox.control({ type: "streamAccept", stream: this.id });
        this.#start();
      }
      return this.asStream();
    };
    return { player: this.#player, label: this.#label, accept, refuse: (message) => this.refuse(message) };
  }

  asStream(): PipeStream {
    return (this.#stream ??= {
      player: this.#player,
      label: this.#label,
      // With no queue of its own, what the game has read is what has been pulled, and credit can follow it.
      readable: new ReadableStream<Bytes>({ pull: (to) => this.#pull(to), cancel: () => this.#finishReading() }, { highWaterMark: 0 }),
      writable: new WritableStream<Sendable>(
        {
          start: (controller) => {
            const { signal } = (this.#writable = controller); // the abort callback would wait for a write that may never end
            signal.addEventListener("abort", () => this.refuse(messageOf(signal.reason)));
            if (this.#error) controller.error(this.#error);
          },
          write: (chunk) => this.#write(chunk),
          close: () => this.#endWriting(),
        },
        { size: () => Math.min(++this.#writes.made, 1) },
      ),
      close: () => this.#close(),
      refuse: (message) => this.refuse(message),
      share: (content, offset) => {
        const empty = this.#outbound.length === 0 && this.#writes.queued === this.#writes.made;
        return empty && !this.#ending && !this.#error && (this.#sharers?.add(this, content, offset) ?? false);
      },
    });
  }

  handle(frame: StreamFrame): void {
    switch (frame.type) {
      case "streamAccept":
        if (!this.accepted.settled) this.#start();
        break;
      case "streamCredit":
        this.#credit += frame.bytes;
        this.#window = Math.max(this.#window, this.#credit);
        this.schedule();
        break;
      case "streamData":
        this.#uncredited += frame.payload.length + partOverhead;
        if (this.#uncredited > receiveWindow) throw protocolError(`stream ${this.id} had no credit`);
        // After our close the other's may be behind this data, as ours is behind our own.
        if (this.#doneReading) this.#repay(frame.payload);
        else this.#inbound.push(frame.payload.slice());
        break;
      case "streamEnd":
        this.#gotEnd = true;
        break;
      case "streamClose":
        this.fail(frame.cause);
    }
    this.#changed.notify();
  }

  /** Ends the stream for the other side's reason, and answers that. What has come can still be read. */
  fail(error: CulvertError): void {
    this.#cutShort(error, new CulvertError("stream_closed"));
  }

  refuse(message = ""): void {
    if (this.#closing) return;
    this.#closing = true;
    this.#discardInbound();
    this.#cutShort(closedHere(), new CulvertError("refused", message));
  }

  take(now: number, room: number): Bytes | undefined {
    if (this.#outbound.length === 0) {
      const frame = this.#tail.shift();
      if (frame) this.#sharers?.remove(this);
      if (frame?.type === "streamClose") this.finished.resolve(undefined);
      return frame && encode(frame);
    }
    if (!this.canSend) return undefined;
    room = Math.max(room, minPart / 4);
    if (this.#sharers?.has(this)) return this.#sharers.take(this, now, room);
    const payload = this.nextPart(room);
    this.advance(payload.length);
    return encode({ type: "streamData", stream: this.id, payload });
  }

  get canSend(): boolean {
    return this.#outbound.length > 0 && this.#credit >= partOverhead + minPart;
  }

  get idle(): boolean {
    return this.#credit >= Math.max(this.#window / 2, leastIdle);
  }

  nextPart(room: number): Bytes {
    const size = Math.min(room, maxPartSize, this.#credit - partOverhead);
    return this.#outbound.first?.subarray(this.#offset, this.#offset + size) ?? new Uint8Array();
  }

  advance(size: number): void {
    if ((this.#offset += size) === this.#outbound.first?.length) {
      this.#outbound.shift();
      this.#offset = 0;
      this.#backlog -= partOverhead;
    }
    this.#credit -= size + partOverhead;
    this.#backlog -= size;
    if (this.#backlog < sendBacklog) this.#changed.notify();
  }

  schedule(): void {
    this.#outbox.schedule("stream", this);
  }

  #start(): void {
    this.accepted.resolve(undefined);
    this.#outbox.control({ type: "streamCredit", stream: this.id, bytes: receiveWindow });
  }

  async #pull(to: ReadableStreamDefaultController<Bytes>): Promise<void> {
    await this.#changed.until(() => this.#inbound.length > 0 || this.#gotEnd || this.#doneReading || this.#error !== undefined);
    const chunk = this.#inbound.shift();
    if (chunk) {
      this.#repay(chunk);
      to.enqueue(chunk);
    } else if (this.#doneReading || !this.#gotEnd) {
      throw this.#error ?? closedHere();
    } else {
      to.close();
      this.#finishReading();
    }
  }

  #repay(chunk: Bytes): void {
    this.#owed += chunk.length + partOverhead;
    if (this.#owed >= receiveWindow / 8 && !this.finished.settled) {
      this.#outbox.control({ type: "streamCredit", stream: this.id, bytes: this.#owed });
      this.#uncredited -= this.#owed;
      this.#owed = 0;
    }
  }

  async #write(data: Sendable): Promise<void> {
    let chunk: Bytes;
    try {
      chunk = copyOf(data);
    } catch (error) {
      this.#cutShort(closedHere(), new CulvertError("refused", "the writer failed")); // the writable takes nothing more
      throw error;
    }
    await this.#changed.until(() => this.#backlog < sendBacklog || this.#error !== undefined);
    if (this.#error) throw this.#error;
    if (chunk.length > 0) {
      this.#outbound.push(chunk);
      this.#backlog += chunk.length + partOverhead;
      this.schedule();
    }
    this.#writes.queued++;
    this.#closeAfterLastWrite();
  }

  #endWriting(): void {
    if (this.#error && !this.#ending) throw this.#error;
    this.#queueEnd();
    if (this.#doneReading) this.#close();
  }

  #queueEnd(): void {
    if (this.#ending) return;
    this.#ending = true;
    this.#tail.push({ type: "streamEnd", stream: this.id });
    this.schedule();
  }

  #close(): void {
    if (this.#closing) return;
    this.#closing = true;
    this.#discardInbound();
    this.#writes.last = this.#writes.made;
    this.#closeAfterLastWrite();
  }

  #closeAfterLastWrite(): void {
    if (this.#error || this.#writes.queued < this.#writes.last) return;
    this.#setError(closedHere());
    this.#queueEnd();
    this.#tail.push({ type: "streamClose", stream: this.id, cause: new CulvertError("stream_closed") });
    this.schedule();
  }

  #finishReading(): void {
    this.#discardInbound();
    if (this.#ending) this.#close();
  }

  #discardInbound(): void {
    this.#doneReading = true;
    for (const chunk of this.#inbound.drain()) this.#repay(chunk);
    this.#changed.notify();
  }

  #setError(error: CulvertError): void {
    this.#error ??= error;
    // Later, so that a close of the writable that is under way succeeds.
    queueMicrotask(() => this.#writable?.error(this.#error));
    this.#changed.notify();
  }

  /** Discards what is unsent. Its end goes too, since after missing data that would pass for a whole stream. */
  #cutShort(error: CulvertError, told: CulvertError): void {
    this.#setError(error);
    this.accepted.reject(error);
    this.#outbound.drain();
    this.#sharers?.remove(this);
    this.#tail = [];
    if (!this.finished.settled) this.#outbox.control({ type: "streamClose", stream: this.id, cause: told });
    this.finished.resolve(undefined);
  }
}

function closedHere(): CulvertError {
  return new CulvertError("stream_closed", "this member has closed the stream");
}
