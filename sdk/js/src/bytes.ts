import type { Bytes, Sendable } from "./types.js";

export const utf8 = new TextEncoder();

/** Returns a copy, so that the caller may reuse its buffer at once. */
export function copyOf(data: Sendable): Bytes {
  if (typeof data === "string") return utf8.encode(data);
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
  if (Object.prototype.toString.call(data) !== "[object ArrayBuffer]") {
    throw new TypeError("the data must be a string, an ArrayBuffer or a view of one");
  }
  return new Uint8Array(data.slice(0));
}

export function concat(parts: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function fromHex(text: string): Bytes {
  return Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/** Throws unless the text may name a player or label a stream. */
export function checkName(what: string, name: string): void {
  if (name === "" || name === "." || name === ".." || utf8.encode(name).length > 128 || /[\p{Cc}\p{Cs}]/u.test(name)) {
    throw new TypeError(`${what} must be 1 to 128 bytes of text without control characters, other than . and ..`);
  }
}
