// What an Opus packet says of itself without being decoded, from sections 3 and 4.2.3 of RFC 6716.

/** That of all timestamps and durations. */
export const sampleRate = 48_000;
export const millisecond = sampleRate / 1000;
/** Every duration in Opus is a multiple of this. */
export const shortestFrame = 120;
export const longestPacket = 120 * millisecond;
/** How much speech this SDK puts in a packet. */
export const frameLength = 20 * millisecond;
/** For WebCodecs. A decoder so set plays stereo as mono. */
export const format = { codec: "opus", sampleRate, numberOfChannels: 1 };

const firstHybrid = 12;
const firstCELT = 16;

function frameSamples(toc: number): number {
  const config = toc >> 3;
  if (config < firstHybrid) return Math.max(10, 20 * (config % 4)) * millisecond;
  return config < firstCELT ? (10 * millisecond) << (config % 2) : shortestFrame << (config % 4);
}

/** How long a packet lasts, or 0 if it is malformed. */
export function samplesOf([toc, count = 0]: Uint8Array): number {
  if (toc === undefined) return 0;
  const samples = ([1, 2, 2][toc & 3] ?? count & 0x3f) * frameSamples(toc);
  return samples <= longestPacket ? samples : 0;
}

/** Whether a packet of one frame also holds a rough copy of the frame before. */
export function hasRepair(packet: Uint8Array): boolean {
  const [toc = 0, flags = 0] = packet;
  if (packet.length < 3 || toc >> 3 >= firstCELT || (toc & 3) !== 0) return false;
  // The flag follows one bit of voice activity for each 20 ms.
  return (flags & (0x80 >> Math.ceil(frameSamples(toc) / (20 * millisecond)))) !== 0;
}
