import { abortable, ignore, sleep, withDeadline, withSignals } from "../async.js";
import { Backoff } from "../backoff.js";
import { copyOf, toHex, utf8 } from "../bytes.js";
import { CulvertError, messageOf, protocolError, reasonOf } from "../error.js";
import type { Pipe } from "../pipe.js";
import type { PipeStream } from "../stream.js";
import type { Abortable, Sendable } from "../types.js";
import { Chunks } from "./chunks.js";
import { Gate } from "./gate.js";
import type { Progress } from "./progress.js";
import {
  abandon, encodeOffer, explain, fileLabel, type Header, isOutage, maxFileSize, maxMetadataSize, maxNameSize, replies,
  sha256Of, silenceLimit, silent, TransferReader,
} from "./wire.js";

/** This leaves a few of a connection's 64 streams to the game. */
const maxConcurrent = 56;

export interface SendFileOptions extends Abortable {
  /** What the receiver calls the file. The default is a `File`'s own name. */
  name?: string;
  /** Up to 4 KiB of the game's own, shown with the offer. */
  metadata?: Sendable;
  /** How long to wait for a receiver that is not in the pipe yet, in milliseconds. The default is not to. */
  joinWait?: number;
  /** How long to keep trying once a transfer has broken off, in milliseconds. The default is 2 minutes. */
  resumeWait?: number;
  /** Gives a signal that stops the transfer to one player, whose result then has its reason. The others go on. */
  signalFor?: (player: string) => AbortSignal | undefined;
  onProgress?: (progress: Progress) => void;
  /** Gets each player's result as soon as it is known, while others may take minutes more. */
  onResult?: (result: SendResult) => void;
}

/** How a file fared with one member. */
export interface SendResult {
  player: string;
  /** The file's bytes over every try. It is 0 if this player had delivered the file already. */
  sent: number;
  /** Undefined once the member has checked the file and kept it. */
  error?: Error;
}

/**
 * Sends a file of up to 1 GiB to the players, in one upload for all who keep up, and resolves with a result for each. It resumes
 * by itself after an outage, and takes none of the pipe's events. It rejects only if the file cannot be offered, or the signal aborts.
 */
export async function sendFile(pipe: Pipe, file: Blob, players: readonly string[], options: SendFileOptions = {}): Promise<SendResult[]> {
  if (typeof players === "string") throw new TypeError("players must be a list");
  const name = options.name ?? (file as Partial<File>).name ?? "";
  const metadata = copyOf(options.metadata ?? "");
  if (name === "") throw new TypeError("a Blob needs a name: give one in the options");
  if (file.size > maxFileSize || utf8.encode(name).length > maxNameSize || metadata.length > maxMetadataSize) {
    throw new CulvertError("too_large", `a file has at most ${maxFileSize} bytes, its name ${maxNameSize} and its metadata ${maxMetadataSize}`);
  }
  const header = { name, size: file.size, metadata, sha256: await abortable(sha256Of(file), options.signal) };
  const [chunks, gate] = [new Chunks(file), new Gate(maxConcurrent)];
  const upload = (player: string): Promise<SendResult> =>
    withSignals([options.signal, options.signalFor?.(player)], (signal) => new Upload(pipe, chunks, gate, header, player, { ...options, signal }).run());
  const results = await Promise.all([...new Set(players)].map(upload));
  options.signal?.throwIfAborted();
  return results;
}

/** The tries to get a file to one member. */
class Upload {
  #sent = 0;
  #answered = false;
  /** When the receiver last had more than before. */
  #movedAt = performance.now();
  #resumed = 0;

  constructor(
    private readonly pipe: Pipe,
    private readonly chunks: Chunks,
    private readonly gate: Gate,
    private readonly header: Header,
    private readonly player: string,
    private readonly options: SendFileOptions,
  ) {}

  async run(): Promise<SendResult> {
    const result = await this.#keepTrying().finally(() => this.gate.arrive(this.player));
    this.options.onResult?.(result);
    return result;
  }

  async #keepTrying(): Promise<SendResult> {
    this.gate.expect(this.player);
    for (const backoff = new Backoff(); ; ) {
      try {
        await this.gate.inTurn(() => this.#try(), this.options.signal);
        return { player: this.player, sent: this.#sent };
      } catch (thrown) {
        const error = this.pipe.error ?? explain(thrown);
        if (this.options.signal?.aborted || this.pipe.error || !this.#worthRetrying(error)) {
          return { player: this.player, sent: this.#sent, error: error instanceof Error ? error : new Error(messageOf(error)) };
        }
      }
      this.gate.expect(this.player);
      await sleep(backoff.next(), this.options.signal).catch(ignore);
    }
  }

  #worthRetrying(error: unknown): boolean {
    const { joinWait = 0, resumeWait = 120_000 } = this.options;
    const reason = reasonOf(error);
    if (reason === "limit_reached") this.#movedAt = performance.now(); // it waits its turn for a stream
    // After a resumption the receiver's part may be at fault, and it is gone now.
    const curable = isOutage(error) || (reason === "wrong_hash" && this.#resumed > 0);
    const patience = this.#answered ? resumeWait : ({ no_such_member: joinWait, timeout: 0 }[reason] ?? resumeWait);
    return curable && performance.now() - this.#movedAt < patience;
  }

  async #try(): Promise<void> {
    this.#resumed = 0;
    const { pipe, player, options } = this;
    const stream = await withDeadline(silenceLimit, silent, options.signal, (signal) => pipe.openStream(player, fileLabel, { signal }));
    try {
      await this.#converse(stream);
      stream.close();
    } catch (error) {
      abandon(stream, error);
      throw error;
    }
  }

  async #converse(stream: PipeStream): Promise<void> {
    const { name, size } = this.header;
    const [reader, writer] = [new TransferReader(stream.readable, this.options.signal), stream.writable.getWriter()];
    const unreadable = new AbortController();
    await writer.write(encodeOffer(this.header));
    for (let done: number | undefined; ; ) {
      const { kind, count } = await abortable(reader.reply(), unreadable.signal);
      if (!this.#answered || (done !== undefined && count > done)) this.#movedAt = performance.now();
      this.#answered = true;
      if (kind < replies.progress || kind > replies.saved) continue; // from a later version
      if (count > size || (kind === replies.start && done !== undefined)) {
        throw protocolError("the receiver's reply is out of place, or beyond the file's end");
      }
      if (kind === replies.start) {
        done = this.#resumed = count;
        const shared = stream.share(toHex(this.header.sha256), count);
        this.gate.arrive(this.player);
        this.#upload(writer, count, shared, unreadable).catch(ignore); // the reader finds a broken stream, after any last reply
      }
      if (done !== undefined) {
        done = Math.max(done, count);
        this.options.onProgress?.({ player: this.player, name, resumed: this.#resumed, done, size });
      }
      if (kind === replies.saved) return;
    }
  }

  async #upload(writer: WritableStreamDefaultWriter<Sendable>, from: number, shared: boolean, unreadable: AbortController): Promise<void> {
    if (shared) await this.gate.opened(this.#sent > 0);
    for (let offset = from; offset < this.header.size; ) {
      // A browser refuses to read a file that has changed since it was chosen.
      const chunk = await this.chunks.read(offset).catch((error: unknown) => {
        unreadable.abort(new CulvertError("source_changed", `the file can no longer be read (${messageOf(error)})`));
        throw error;
      });
      await writer.write(chunk);
      this.#sent += chunk.length;
      offset += chunk.length;
    }
    await writer.close();
  }
}
