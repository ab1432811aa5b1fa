import { Deferred } from "../async.js";
import { concat } from "../bytes.js";
import { CulvertError, messageOf, protocolError } from "../error.js";
import { pulse } from "../pulse.js";
import type { Transport } from "../transport/transport.js";
import type { Bytes } from "../types.js";
import { encode, FrameReader, type Incoming, maxDatagramSize } from "../wire/frames.js";
import { Flight } from "./flight.js";
import type { Outbox } from "./outbox.js";

export const heartbeat = 500;
/** Once nothing has flowed for idleAfter, a slower heartbeat is enough. */
const [idleHeartbeat, idleAfter] = [3000, 5000];
const timeout = 30_000;
/** How long the relay gets to read our Close and hang up. */
const linger = 500;
/** Makes the packet large enough to draw a QUIC stateless reset from a restarted relay. */
const heartbeatPadding = 32;

/**
 * Drives one transport: it reads frames, writes the outbox at the pace that the path allows, and notices a dead relay.
 * Only the heartbeat needs a timer, so a hidden tab goes on answering and sending.
 */
export class Link {
  readonly flight = new Flight();
  readonly transport: Transport;
  readonly #outbox: Outbox;
  readonly #handle: (frame: Incoming) => void;
  readonly #reader = new FrameReader();
  readonly #ended = new Deferred<CulvertError>();
  readonly #timer = setInterval(() => this.#beat(), heartbeat);
  #heardAt = performance.now();
  /** When a frame other than a heartbeat last came or went. */
  #activeAt = performance.now();
  #beatAt = -Infinity;
  #flushDue = false;

  /** The handler gets every frame but Ping, Pong and Close. If it throws, the link closes with that error. */
  constructor(transport: Transport, outbox: Outbox, handle: (frame: Incoming) => void) {
    this.transport = transport;
    this.#outbox = outbox;
    this.#handle = handle;
    transport.onBytes = (chunk) => this.#receive(() => this.#reader.read(chunk));
    transport.onDatagram = (datagram) => this.#receive(() => framesOf(datagram));
    transport.onDrop = (reason, count) => outbox.countDrop(reason, count);
    void transport.closed.then((why) => {
      this.#end(new CulvertError("connection_lost", why, { temporary: true }));
      transport.close();
    });
    outbox.onWaiting = () => this.#flushSoon();
    this.#flush();
    this.#beat();
  }

  /** Resolves with why the link ended. */
  get ended(): Promise<CulvertError> {
    return this.#ended.promise;
  }

  /** How long the relay has owed us a word. Time in which this page sent no ping does not count. */
  get silence(): number {
    const now = performance.now();
    return Math.min(this.flight.overdue(now), now - this.#heardAt);
  }

  close(cause: CulvertError): void {
    if (this.#ended.settled) return;
    this.#flush();
    this.#end(cause);
    this.transport.write(encode({ type: "close", cause }));
    const timer = setTimeout(() => this.transport.close(), linger);
    void this.transport.closed.then(() => clearTimeout(timer));
  }

  #end(cause: CulvertError): void {
    clearInterval(this.#timer);
    this.#ended.resolve(cause);
  }

  #beat(): void {
    const now = performance.now();
    if (this.flight.overdue(now) >= timeout) {
      this.close(new CulvertError("timeout", "no answer for 30 s: check the network", { temporary: true }));
      return;
    }
    this.transport.pollDrops();
    if (now - this.#activeAt > idleAfter && now - this.#beatAt < idleHeartbeat - heartbeat / 2) return;
    this.#beatAt = now;
    const id = this.flight.mark(now);
    if (id !== undefined) this.transport.write(encode({ type: "ping", id, padding: heartbeatPadding }));
  }

  #receive(frames: () => Iterable<Incoming>): void {
    this.#heardAt = performance.now();
    try {
      for (const frame of frames()) {
        if (this.#ended.settled) return;
        this.#dispatch(frame);
      }
    } catch (error) {
      this.close(error instanceof CulvertError ? error : protocolError(messageOf(error)));
    }
  }

  #dispatch(frame: Incoming): void {
    switch (frame.type) {
      case "ping":
        this.#outbox.control({ type: "pong", id: frame.id, microseconds: Math.round(this.#heardAt * 1000) });
        pulse();
        break;
      case "pong":
        if (!this.flight.answered(this.#heardAt, frame.id, frame.microseconds / 1000)) {
          throw protocolError(`Pong ${frame.id} answers no Ping that is waiting`);
        }
        this.#flushSoon();
        break;
      case "close":
        this.#end(frame.cause);
        this.transport.close();
        break;
      default:
        this.#activeAt = this.#heardAt;
        this.#handle(frame);
    }
  }

  /** Waits for the running script, so that all it sends leaves together. */
  #flushSoon(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    queueMicrotask(() => {
      this.#flushDue = false;
      this.#flush();
    });
  }

  #flush(): void {
    for (let more = true; more && !this.#ended.settled; ) {
      const now = performance.now();
      const { stream, small, taken } = this.#outbox.take(now, this.flight.budget());
      this.flight.wrote(now, taken);
      more = taken.unreliable + taken.reliable + taken.stream > 0;
      if (more) this.#activeAt = now;
      const unsent = pack(small).flatMap((frames) => this.#sendDatagram(frames));
      const id = this.flight.wantsMark(now, !more && this.#outbox.blocked) ? this.flight.mark(now) : undefined;
      if (id !== undefined) stream.push(encode({ type: "ping", id }));
      if (unsent.length + stream.length > 0) this.transport.write(concat([...unsent, ...stream]));
    }
  }

  /** Returns the frames that must go in the stream instead. */
  #sendDatagram(frames: Bytes[]): Bytes[] {
    const outcome = this.transport.sendDatagram(concat(frames));
    if (outcome === "full") this.#outbox.countDrop("backlog", frames.length);
    return outcome === "unfit" ? frames : [];
  }
}

function* framesOf(datagram: Bytes): Generator<Incoming> {
  const reader = new FrameReader();
  const frames = [...reader.read(datagram)];
  if (reader.midFrame || frames.some((frame) => frame.type !== "data" || frame.delivery === "reliable" || frame.large)) {
    throw protocolError("a datagram may hold only whole unreliable or sequenced Data frames");
  }
  yield* frames;
}

/** Groups frames into as few datagrams as keep their order. */
function pack(frames: Bytes[]): Bytes[][] {
  const datagrams: Bytes[][] = [];
  let room = 0;
  for (const frame of frames) {
    if (frame.length > room) {
      datagrams.push([]);
      room = maxDatagramSize;
    }
    datagrams.at(-1)?.push(frame);
    room -= frame.length;
  }
  return datagrams;
}
