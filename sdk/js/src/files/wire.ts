// What travels on a file's stream, as docs/file-protocol.md describes it.
import { abortable, withDeadline } from "../async.js";
import { concat, utf8 } from "../bytes.js";
import { CulvertError, protocolError, reasonOf } from "../error.js";
import type { PipeStream } from "../stream.js";
import type { Bytes } from "../types.js";

/** Marks the streams that carry files. */
export const fileLabel = "culvert.file";
export const maxNameSize = 1024;
export const maxMetadataSize = 4096;
/** A browser's SHA-256 takes the whole file at once, in memory. */
export const maxFileSize = 1 << 30;
export const silenceLimit = 30_000;

const version = 1;
const headerSize = 45;
export const replies = { progress: 1, start: 2, saved: 3 } as const;

export interface Header {
  name: string;
  size: number;
  sha256: Bytes;
  metadata: Bytes;
}

export function encodeOffer({ name, size, sha256, metadata }: Header): Bytes {
  const [fixed, nameBytes] = [new Uint8Array(headerSize), utf8.encode(name)];
  const view = new DataView(fixed.buffer);
  view.setUint8(0, version);
  view.setBigUint64(1, BigInt(size));
  fixed.set(sha256, 9);
  view.setUint16(41, nameBytes.length);
  view.setUint16(43, metadata.length);
  return concat([fixed, nameBytes, metadata]);
}

export function encodeReply(kind: number, count: number): Bytes {
  const view = new DataView(new ArrayBuffer(9));
  view.setUint8(0, kind);
  view.setBigUint64(1, BigInt(count));
  return new Uint8Array(view.buffer);
}

/** Reads a file's stream, and fails if it is silent for too long or the signal aborts. */
export class TransferReader {
  readonly #reader: ReadableStreamDefaultReader<Bytes>;
  readonly #signal: AbortSignal | undefined;
  #unread: Bytes = new Uint8Array();

  constructor(readable: ReadableStream<Bytes>, signal?: AbortSignal) {
    this.#reader = readable.getReader();
    this.#signal = signal;
  }

  /** Returns undefined at the stream's end. */
  async chunk(): Promise<Bytes | undefined> {
    const unread = this.#unread;
    this.#unread = new Uint8Array();
    if (unread.length > 0) return unread;
    return (await withDeadline(silenceLimit, silent, this.#signal, (signal) => abortable(this.#reader.read(), signal))).value;
  }

  async offer(): Promise<Header> {
    const [offered] = await this.#exactly(1);
    if (offered !== version) throw new CulvertError("unsupported_version", `the receiver takes offers of version ${version}`);
    const fixed = await this.#exactly(headerSize - 1);
    const view = new DataView(fixed.buffer);
    const [size, nameSize, metadataSize] = [Number(view.getBigUint64(0)), view.getUint16(40), view.getUint16(42)];
    if (!Number.isSafeInteger(size) || nameSize === 0 || nameSize > maxNameSize || metadataSize > maxMetadataSize) {
      throw protocolError("the offer's size, name or metadata is out of bounds");
    }
    const name = new TextDecoder().decode(await this.#exactly(nameSize));
    return { name, size, sha256: fixed.slice(8, 40), metadata: await this.#exactly(metadataSize) };
  }

  async reply(): Promise<{ kind: number; count: number }> {
    const view = new DataView((await this.#exactly(9)).buffer);
    return { kind: view.getUint8(0), count: Number(view.getBigUint64(1)) };
  }

  async #exactly(size: number): Promise<Bytes> {
    const bytes = new Uint8Array(size);
    for (let filled = 0; filled < size; ) {
      const chunk = await this.chunk();
      if (!chunk) throw endedEarly();
      const wanted = chunk.subarray(0, size - filled);
      bytes.set(wanted, filled);
      filled += wanted.length;
      this.#unread = chunk.subarray(wanted.length);
    }
    return bytes;
  }
}

export const silent = (): CulvertError => new CulvertError("timeout", "the transfer was silent for 30 s");
export const endedEarly = (): CulvertError => protocolError("the stream ended before the transfer did");

export async function sha256Of(blob: Blob): Promise<Bytes> {
  if (typeof crypto.subtle === "undefined") throw new CulvertError("not_permitted", "files need a page served over https or from localhost");
  return new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
}

/** All that the other member may claim. It cannot pass for the relay by saying "kicked". */
const wireReasons = [
  "refused", "too_large", "canceled", "timeout", "replaced", "wrong_hash", "source_changed", "disk_full", "storage_failed",
  "protocol_error", "unsupported_version", "moved",
];

/** Ends a stream, and tells the other member why. */
export function abandon(stream: PipeStream, error: unknown): void {
  stream.refuse(error instanceof CulvertError ? `${error.reason}: ${error.detail}` : "canceled: the other member stopped the transfer");
}

/** Gives a failure of the stream the reason that `abandon` sent. */
export function explain(error: unknown): unknown {
  const [, reason = "", detail] = error instanceof CulvertError && error.reason === "refused" ? (/^(\w+): (.*)$/s.exec(error.detail) ?? []) : [];
  return wireReasons.includes(reason) ? new CulvertError(reason, detail, { remote: true }) : error;
}

/** Whether an error is the network's or an absence, rather than somebody's decision. */
export function isOutage(error: unknown): boolean {
  const reason = reasonOf(error);
  return ["timeout", "moved"].includes(reason) || !["", "not_permitted", "stream_closed", ...wireReasons].includes(reason);
}
