import { concat, utf8 } from "../bytes.js";
import { CulvertError, protocolError } from "../error.js";
import type { Bytes, Permissions } from "../types.js";

const maxUintSize = 8;
const maxMessageSize = 1024;
const maxRetryAfter = 3_600_000;
// A name is compared exactly, so a byte order mark at its start must stay.
export const fromUTF8 = new TextDecoder("utf-8", { ignoreBOM: true });

/** Builds a frame's body. */
export class FieldWriter {
  readonly #parts: Uint8Array[] = [];

  uint(...values: number[]): this {
    const bytes: number[] = [];
    for (let value of values) {
      // JavaScript's shifts stop at 32 bits.
      for (; value >= 0x80; value = Math.floor(value / 0x80)) bytes.push((value % 0x80) | 0x80);
      bytes.push(value);
    }
    return this.raw(Uint8Array.from(bytes));
  }

  raw(bytes: Uint8Array): this {
    this.#parts.push(bytes);
    return this;
  }

  counted(value: string | Uint8Array): this {
    const bytes = typeof value === "string" ? utf8.encode(value) : value;
    return this.uint(bytes.length).raw(bytes);
  }

  cause(cause: CulvertError): this {
    return this.counted(cause.reason)
      .uint(Number(cause.temporary), cause.retryAfter)
      .counted(cause.detail.slice(0, maxMessageSize));
  }

  bytes(): Bytes {
    return concat(this.#parts);
  }

  /** Returns the whole frame that has this body. */
  frame(type: number): Bytes {
    const length = this.#parts.reduce((size, part) => size + part.length, 0);
    return concat([Uint8Array.of(type), ...new FieldWriter().uint(length).#parts, ...this.#parts]);
  }
}

/** Takes fields off a body, and throws if one is missing or malformed. Bytes are borrowed from it. */
export class FieldReader {
  readonly #bytes: Bytes;
  #offset = 0;

  constructor(bytes: Bytes) {
    this.#bytes = bytes;
  }

  get done(): boolean {
    return this.#offset === this.#bytes.length;
  }

  uint(): number {
    for (let size = 0, value = 0; size < maxUintSize; size++) {
      const byte = this.#bytes[this.#offset++];
      if (byte === undefined) break;
      value += (byte & 0x7f) * 2 ** (7 * size);
      if (byte < 0x80 && Number.isSafeInteger(value)) return value;
    }
    throw malformed();
  }

  counted(): Bytes {
    const count = this.uint();
    if (count > this.#bytes.length - this.#offset) throw malformed();
    return this.#bytes.subarray(this.#offset, (this.#offset += count));
  }

  rest(): Bytes {
    return this.#bytes.subarray(this.#offset);
  }

  string(): string {
    return fromUTF8.decode(this.counted());
  }

  permissions(): Permissions {
    const flags = this.uint();
    return { send: (flags & 1) !== 0, receive: (flags & 2) !== 0 };
  }

  reason(): string {
    const reason = this.string();
    if (!/^[a-z0-9_]{1,64}$/.test(reason)) throw malformed();
    return reason;
  }

  cause(): CulvertError {
    const [reason, flags, retryAfter] = [this.reason(), this.uint(), Math.min(this.uint(), maxRetryAfter)];
    return new CulvertError(reason, this.string(), { temporary: (flags & 1) !== 0, retryAfter, remote: true });
  }
}

export function malformed(): CulvertError {
  return protocolError("malformed frame: a field is missing or out of range");
}
