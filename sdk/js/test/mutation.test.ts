// Damages good input at random, and checks what each parser makes of it. CULVERT_TEST_FUZZ_SECONDS gives each parser
// that long in place of a fixed number of rounds, and CULVERT_TEST_FUZZ_SEED chooses other input.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { concat, fromHex, toHex, utf8 } from "../src/bytes.js";
import { CulvertError } from "../src/error.js";
import { safeName } from "../src/files/name.js";
import { encodeOffer, maxMetadataSize, TransferReader } from "../src/files/wire.js";
import * as room from "../src/room/codec.js";
import { checkTicket } from "../src/ticket.js";
import type { Bytes } from "../src/types.js";
import { encode, FrameReader, type Incoming, maxPartSize, type Outgoing } from "../src/wire/frames.js";
import { seeded } from "./random.js";

const seconds = Number(process.env["CULVERT_TEST_FUZZ_SECONDS"] ?? 0);
const seed = Number(process.env["CULVERT_TEST_FUZZ_SEED"] ?? 1);
const quickRounds = 1000;
const edges = [0, 1, 0x7f, 0x80, 0xff];

type Below = (limit: number) => number;
/** Returns whether the parser took the input. */
type Check = (input: Bytes, below: Below) => boolean | Promise<boolean>;

function mutate(samples: Bytes[], below: Below): Bytes {
  const sample = (): number[] => [...(samples[below(samples.length)] ?? [])];
  const bytes = sample();
  for (let changes = 1 + below(4); changes > 0; changes--) {
    const [at, edge] = [below(bytes.length + 1), edges[below(edges.length)] ?? 0];
    const insertions = [[], [below(256)], [edge], [(bytes[at] ?? 0) + 1], new Array<number>(below(10)).fill(edge), sample().slice(below(8))];
    bytes.splice(at, [0, 1, 1, below(16)][below(4)] ?? 0, ...(insertions[below(insertions.length)] ?? []));
  }
  return Uint8Array.from(bytes);
}

function fuzz(name: string, samples: Bytes[], check: Check): void {
  test(name, async (t) => {
    const random = seeded(seed);
    const below: Below = (limit) => Math.floor(random() * limit);
    const end = Date.now() + seconds * 1000;
    let [rounds, taken] = [0, 0];
    for (; rounds < quickRounds || Date.now() < end; rounds++) {
      const input = mutate(samples, below);
      try {
        taken += Number(await check(input, below));
      } catch (cause) {
        throw new Error(`seed ${seed}, round ${rounds}: ${toHex(input)}`, { cause });
      }
    }
    t.diagnostic(`${taken} of ${rounds} inputs were taken`);
    assert.ok(taken > rounds / 100 && taken < rounds, "the damage must lead to both outcomes");
  });
}

function cut(bytes: Bytes, below: Below): Bytes[] {
  const chunks: Bytes[] = [];
  for (let at = 0; at < bytes.length; ) chunks.push(bytes.slice(at, (at += 1 + below(24))));
  return chunks;
}

function assertReason(error: unknown, ...reasons: string[]): false {
  if (error instanceof CulvertError && reasons.includes(error.reason)) return false;
  throw error;
}

function readFrames(chunks: Bytes[]): { frames: Incoming[]; whole: boolean } {
  const [reader, frames]: [FrameReader, Incoming[]] = [new FrameReader(), []];
  try {
    for (const chunk of chunks) for (const frame of reader.read(chunk)) frames.push(frame);
    return { frames, whole: !reader.midFrame };
  } catch (error) {
    return { frames, whole: assertReason(error, "protocol_error") };
  }
}

const [, examples = ""] = readFileSync("docs/pipe-protocol.md", "utf8").split("## Examples");
const frameSamples = [...examples.matchAll(/\| `([0-9a-f ]+)` \|/g)].map(([, hex = ""]) => fromHex(hex.replaceAll(" ", "")));
const eitherWay = (frame: Incoming): frame is Incoming & Outgoing => /^(close|ping|pong|credit|ack|moving|data|stream.*)$/.test(frame.type);

fuzz("damaged frames mean the same however they are cut, and when written again", frameSamples, (input, below) => {
  const read = readFrames([input]);
  assert.deepEqual(readFrames(cut(input, below)), read);
  for (const frame of read.frames) {
    for (const value of Object.values(frame)) if (typeof value === "number") assert.ok(Number.isSafeInteger(value) && value >= 0);
    if ("payload" in frame) assert.ok(frame.payload.length <= maxPartSize);
    if (eitherWay(frame)) assert.deepEqual(readFrames([encode(frame)]).frames, [frame]);
  }
  return read.whole;
});

const { valid } = JSON.parse(readFileSync("relay/blitz/testdata/frames.json", "utf8")) as { valid: { hex: string }[] };
const roomSamples = valid.map(({ hex }) => fromHex(hex.slice(0, 400)));

fuzz("damaged room notices hold only their own bytes", roomSamples, (input, below) => {
  const notice = room.decode(input.buffer, below(2) === 0);
  if (!notice) return false;
  if ("payload" in notice) assert.deepEqual(room.encode(notice), input);
  if ("roomCode" in notice) {
    assert.ok(notice.roomCode.length + ("hostToken" in notice ? notice.hostToken : notice.claimToken).length < input.length);
  }
  return true;
});

const names = ["a.bin", "Zoë's 地図.tar.gz", "../x. .", "Com1 .txt", "nul", `${"é".repeat(200)}.bin`];
const offerSamples = names.map((name) => encodeOffer({ name, size: 258, sha256: new Uint8Array(32), metadata: utf8.encode("hi") }));

function transferOf(chunks: Bytes[]): TransferReader {
  return new TransferReader(
    new ReadableStream({
      start(to) {
        for (const chunk of chunks) to.enqueue(chunk);
        to.close();
      },
    }),
  );
}

fuzz("a damaged offer is in bounds, and leaves the file's bytes unread", offerSamples, async (input, below) => {
  const reader = transferOf(cut(input, below));
  const offer = await reader.offer().catch((error: unknown) => assertReason(error, "protocol_error", "unsupported_version"));
  if (!offer) return false;
  assert.ok(Number.isSafeInteger(offer.size) && offer.metadata.length <= maxMetadataSize);
  const parts = [encodeOffer(offer)];
  for (let chunk = await reader.chunk(); chunk; chunk = await reader.chunk()) parts.push(chunk);
  // Decoding replaces what is not UTF-8, and drops a byte order mark.
  if (!offer.name.includes("\uFFFD") && !toHex(input).includes("efbbbf")) assert.deepEqual(concat(parts), input);
  const name = safeName(offer.name);
  assert.ok(name !== "" && utf8.encode(name).length <= 255, name);
  assert.doesNotMatch(name, /[/\\:\p{Cc}\p{Cs}]|[. ]$|^(con|nul|com\d) *(\.|$)/iu);
  return true;
});

const ticketSamples = [
  '{"token":"a.b.c","pipe":"voice","player":"Zoë","relay":{"endpoints":[{"transport":"websocket","url":"wss://a"}]}}',
  '{"token":"a","pipe":"","player":"","relay":{"endpoints":[]}}',
].map((text) => utf8.encode(text));
const strangers = [null, 0, "", "x".repeat(17_000), [], {}, true];

/** Swaps values for ones of other types, which damage to the text seldom does. */
function parseConfused(input: Bytes, below: Below): unknown {
  const confuse = (_: string, value: unknown): unknown => (below(20) === 0 ? strangers[below(strangers.length)] : value);
  try {
    return JSON.parse(new TextDecoder().decode(input), confuse);
  } catch {
    return JSON.parse(new TextDecoder().decode(ticketSamples[0]), confuse);
  }
}

fuzz("a damaged ticket is refused by name, or has what a join reads", ticketSamples, (input, below) => {
  try {
    const { token, pipe, player, relay } = checkTicket(parseConfused(input, below));
    assert.ok(token.length > 0 && token.length <= 16 << 10);
    assert.deepEqual([typeof token, typeof pipe, typeof player, Array.isArray(relay.endpoints)], ["string", "string", "string", true]);
    return true;
  } catch (error) {
    return assertReason(error, "ticket_invalid");
  }
});
