import { abortable, ignore } from "../async.js";
import { toHex } from "../bytes.js";
import { CulvertError, messageOf, protocolError, reasonOf } from "../error.js";
import { repeat } from "../pulse.js";
import type { PipeStream, StreamOffer } from "../stream.js";
import type { Abortable, Bytes } from "../types.js";
import { safeName } from "./name.js";
import type { Progress } from "./progress.js";
import { abandon, encodeReply, endedEarly, explain, fileLabel, isOutage, maxFileSize, replies, sha256Of, TransferReader } from "./wire.js";

const progressInterval = 100;
const heartbeatInterval = 3000;
/** Chunks are gathered into blobs of this size, which the browser may keep on disk. */
const blobSize = 4 << 20;
const maxTransfers = 256;
/** Other senders' transfers are counted in steps of this share of the room, so that refusals do not give away their sizes. */
const roomSteps = 16;

/** Describes a file before any of it is sent. */
export interface FileOffer {
  /** The sender, as the relay verified it. */
  from: string;
  /** The sender's name for the file, made safe as a file name. */
  name: string;
  size: number;
  /** In hex. */
  sha256: string;
  /** The sending game's own. Nobody has checked what it holds. */
  metadata: Bytes;
}

export interface ReceivedFile extends FileOffer {
  file: File;
}

export interface ReceiveOptions extends Abortable {
  /**
   * Refuses an offer by returning false, or by throwing an error whose message the sender gets. It is asked again on resuming.
   * To ask the player, show something in the page and return a promise: in a hidden tab, `confirm()` says no unseen.
   */
  accept?: (offer: FileOffer, options: { signal: AbortSignal }) => boolean | Promise<boolean>;
  onProgress?: (progress: Progress) => void;
}

/** The first bytes of a file, and the transfer that is adding to them. */
class Part {
  parts: BlobPart[] = [];
  stored = 0;
  filling: AbortController | undefined;
  #loose = 0;
  #blobs = 0;

  constructor(readonly offer: FileOffer) {}

  add(chunk: Bytes): void {
    this.parts.push(chunk);
    this.stored += chunk.length;
    if ((this.#loose += chunk.length) < blobSize && this.parts.length - this.#blobs < 4096) return;
    this.parts.push(new Blob(this.parts.splice(this.#blobs++)));
    this.#loose = 0;
  }
}

/** Receives files, and keeps the part of each that broke off, so that it resumes. Parts last as long as this object. */
export class Downloads {
  readonly #room: number;
  /** Oldest first. */
  readonly #partials = new Map<string, Part>();
  #stored = 0;

  /** `maxSize` bounds each file, and all that is held of unfinished ones. It is at most, and by default, 1 GiB. */
  constructor({ maxSize = maxFileSize }: { maxSize?: number } = {}) {
    this.#room = Math.min(maxSize, maxFileSize);
  }

  /**
   * Takes the file that a stream labelled `fileLabel` offers, and checks its hash. Keep taking the pipe's events meanwhile.
   * If it rejects with a `temporary` error, the rest of the file may come on a new stream.
   */
  async receive(offer: StreamOffer, options: ReceiveOptions = {}): Promise<ReceivedFile> {
    if (offer.label !== fileLabel) {
      offer.refuse("that member takes only files");
      throw new CulvertError("refused", `the stream is labelled "${offer.label}", and a file's is "${fileLabel}"`);
    }
    const stream = offer.accept();
    const transfer = new AbortController();
    const cancel = (): void => transfer.abort(options.signal?.reason);
    options.signal?.addEventListener("abort", cancel);
    const replier = new Replier(stream, transfer);
    try {
      options.signal?.throwIfAborted();
      const received = await this.#download(stream, replier, transfer, options);
      await replier.send(replies.saved, received.size); // a sender that misses this offers the file again
      stream.close();
      return received;
    } catch (thrown) {
      abandon(stream, thrown);
      const error = explain(thrown);
      const mayReturn = isOutage(error) || ["canceled", "source_changed", "replaced"].includes(reasonOf(error));
      throw error instanceof CulvertError && mayReturn ? new CulvertError(error.reason, error.detail, { temporary: true, remote: error.remote }) : error;
    } finally {
      replier.stop();
      options.signal?.removeEventListener("abort", cancel);
      transfer.abort();
    }
  }

  /** Frees the part of a file that broke off, so that another try starts afresh. It leaves a transfer under way alone. */
  discard({ from, name, sha256 }: FileOffer): void {
    for (const [key, { offer, filling }] of this.#partials) {
      if (!filling && offer.from === from && offer.name === name && offer.sha256 === sha256) this.#forget(key);
    }
  }

  async #download(stream: PipeStream, replier: Replier, transfer: AbortController, options: ReceiveOptions): Promise<ReceivedFile> {
    const { signal } = transfer;
    const reader = new TransferReader(stream.readable, signal);
    const header = await reader.offer();
    const offer = { ...header, from: stream.player, name: safeName(header.name), sha256: toHex(header.sha256) };
    const { from: player, name, size } = offer;
    if (size > this.#room) throw new CulvertError("too_large", `the file has ${size} bytes, and the receiver's limit is ${this.#room}`);
    await abortable(consider(offer, options, signal), signal);
    await replier.send(replies.progress, 0);
    signal.throwIfAborted(); // a stream that died meanwhile must not displace its successor

    const key = JSON.stringify([player, header.name, size, offer.sha256]);
    this.#checkRoom(key, offer);
    const partial = this.#claim(key, offer, transfer);
    const resumed = partial.stored;
    try {
      this.#makeRoom(0);
      await replier.send(replies.start, resumed);
      const show = (): void => options.onProgress?.({ player, name, resumed, done: partial.stored, size });
      show();
      for (let chunk = await reader.chunk(); chunk; chunk = await reader.chunk()) {
        signal.throwIfAborted();
        if (chunk.length > size - partial.stored) throw protocolError(`more came than the ${size} bytes offered`);
        this.#makeRoom(chunk.length);
        partial.add(chunk);
        this.#stored += chunk.length;
        if (replier.report(partial.stored) || partial.stored === size) show();
      }
      signal.throwIfAborted();
      if (partial.stored < size) throw endedEarly();
      this.#forget(key);
      const file = new File(partial.parts, name);
      if (toHex(await sha256Of(file)) !== offer.sha256) {
        throw new CulvertError("wrong_hash", "the data does not have the offered SHA-256, and was discarded");
      }
      return { ...offer, file };
    } finally {
      if (partial.filling === transfer) partial.filling = undefined;
    }
  }

  /** Refuses a file that would not fit beside the whole of those under way. Parts that broke off give way to it. */
  #checkRoom(key: string, { from, size }: FileOffer): void {
    if (this.#partials.get(key)?.filling) return; // it takes over that transfer's room
    const underWay = [...this.#partials.values()].filter(({ filling }) => filling);
    const sizeOf = (parts: Part[]): number => parts.reduce((sum, part) => sum + part.offer.size, 0);
    const own = sizeOf(underWay.filter((part) => part.offer.from === from));
    const step = Math.max(1, Math.ceil(this.#room / roomSteps));
    const others = Math.ceil((sizeOf(underWay) - own) / step) * step;
    if (underWay.length >= maxTransfers || size + own + others > this.#room) {
      throw new CulvertError("disk_full", "the receiver is taking too much at once: send the file later");
    }
  }

  /** Takes over a file's part, or starts one. */
  #claim(key: string, offer: FileOffer, transfer: AbortController): Part {
    const partial = this.#partials.get(key) ?? new Part(offer);
    partial.filling?.abort(new CulvertError("replaced", "the same file was offered again"));
    partial.filling = transfer;
    this.#partials.delete(key);
    this.#partials.set(key, partial);
    return partial;
  }

  /** Forgets the oldest parts that have broken off. It is called as data comes, so a mere offer costs nobody their progress. */
  #makeRoom(bytes: number): void {
    for (const [key, { filling }] of this.#partials) {
      if (this.#stored + bytes <= this.#room && this.#partials.size <= maxTransfers) return;
      if (!filling) this.#forget(key);
    }
  }

  #forget(key: string): void {
    this.#stored -= this.#partials.get(key)?.stored ?? 0;
    this.#partials.delete(key);
  }
}

async function consider(offer: FileOffer, { accept }: ReceiveOptions, signal: AbortSignal): Promise<void> {
  try {
    if (accept && !(await accept(offer, { signal }))) throw new Error("the receiver declined the file");
  } catch (error) {
    throw new CulvertError("refused", messageOf(error).slice(0, 200));
  }
}

/** Tells the sender how much is stored, and so that this member is alive. A broken stream aborts the transfer. */
class Replier {
  readonly #writer: WritableStreamDefaultWriter;
  readonly #transfer: AbortController;
  readonly stop = repeat(heartbeatInterval, () => this.report(this.#stored));
  #stored = 0;
  #reportedAt = 0;

  constructor(stream: PipeStream, transfer: AbortController) {
    this.#writer = stream.writable.getWriter();
    this.#transfer = transfer;
  }

  async send(kind: number, count: number): Promise<void> {
    await abortable(this.#writer.write(encodeReply(kind, count)), this.#transfer.signal).catch((error: unknown) => this.#transfer.abort(error));
  }

  /** Returns whether it was time to. */
  report(stored: number): boolean {
    this.#stored = stored;
    // A sender that does not read must not make replies pile up.
    if (performance.now() - this.#reportedAt < progressInterval || this.#writer.desiredSize === 0) return false;
    this.#reportedAt = performance.now();
    this.send(replies.progress, stored).catch(ignore);
    return true;
  }
}
