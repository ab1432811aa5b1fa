import type { Bytes } from "../types.js";
import { samplesOf } from "./opus.js";

const headerSize = 5;
/** It holds 120 ms at the highest bitrate. */
const maxPacketSize = 8000;
const marker = 0xa0;
const flagStart = 1;
const flagEnd = 2;

/** One message of speech, as docs/voice-protocol.md describes. */
export interface Frame {
  /** When its first sample was captured. It has any origin, runs on through silences, and wraps at 32 bits. */
  timestamp: number;
  /** These mark the first and the last frame of a stretch of speech. */
  start: boolean;
  end: boolean;
  packet: Bytes;
}

export function encodeFrame({ timestamp, start, end, packet }: Frame): Bytes {
  const payload = new Uint8Array(headerSize + packet.length);
  payload[0] = marker | (start ? flagStart : 0) | (end ? flagEnd : 0);
  new DataView(payload.buffer).setUint32(1, timestamp);
  payload.set(packet, headerSize);
  return payload;
}

/** Gives undefined for a message that is not voice. The packet is a copy, so it keeps no larger buffer alive. */
export function parseFrame(payload: Bytes): Frame | undefined {
  const [flags = 0] = payload;
  if (payload.length > headerSize + maxPacketSize || (flags & 0xf0) !== marker) return undefined;
  const packet = payload.slice(headerSize);
  if (samplesOf(packet) === 0) return undefined;
  const timestamp = new DataView(payload.buffer, payload.byteOffset).getUint32(1);
  return { timestamp, start: (flags & flagStart) !== 0, end: (flags & flagEnd) !== 0, packet };
}
