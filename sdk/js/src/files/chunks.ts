import type { Bytes } from "../types.js";

const chunkSize = 256 << 10;
const keptChunks = 8;

/** Reads a file, and spares uploads that go together from each doing so. */
export class Chunks {
  readonly #recent: { start: number; data: Promise<ArrayBuffer> }[] = [];

  constructor(private readonly file: Blob) {}

  /** Resolves with the bytes from an offset to the end of their chunk. */
  async read(offset: number): Promise<Bytes> {
    const start = offset - (offset % chunkSize);
    const slot = (start / chunkSize) % keptChunks;
    let chunk = this.#recent[slot];
    if (chunk?.start !== start) chunk = this.#recent[slot] = { start, data: this.file.slice(start, start + chunkSize).arrayBuffer() };
    return new Uint8Array(await chunk.data, offset - start);
  }
}
