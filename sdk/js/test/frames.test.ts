import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { concat, fromHex, toHex, utf8 } from "../src/bytes.js";
import { CulvertError } from "../src/error.js";
import { type Data, encode, FrameReader, type Incoming, type Outgoing } from "../src/wire/frames.js";
import { seeded } from "./random.js";

const hi = utf8.encode("hi");
const both = { send: true, receive: true };
const listener = { send: false, receive: true };
const cause = (reason: string, detail = "", more = {}): CulvertError => new CulvertError(reason, detail, { remote: true, ...more });
const data = (fields: Partial<Data>): Data => ({
  type: "data", channel: 1, delivery: "reliable", more: false, large: false, seq: 0, route: [], payload: hi, ...fields,
});

interface Example {
  written?: Outgoing;
  read?: Incoming;
}
const eitherWay = (frame: Outgoing & Incoming): Example => ({ written: frame, read: frame });

/** The manual's, in its order. The Go SDK is tested against the same table. */
const examples: Example[] = [
  { written: { type: "hello", capabilities: 0 } },
  { read: { type: "welcome", version: 1, capabilities: 0 } },
  { written: { type: "join", channel: 1, window: 65536, resuming: false, nonce: new Uint8Array(16).map((_, i) => i), token: "a.b.c" } },
  { read: { type: "memberJoined", channel: 1, member: 1, permissions: both, player: "Zoë" } },
  { read: { type: "joined", channel: 1, member: 2, permissions: listener, window: 262144, renewal: "xyz" } },
  eitherWay(data({})),
  eitherWay(data({ more: true, route: [1] })),
  eitherWay(data({ delivery: "unreliable", seq: 7, route: [1, 300] })),
  { written: data({ delivery: "unreliable", seq: 4, broadcasts: 7, route: [1, 3, 300, 1] }) },
  eitherWay(data({ delivery: "sequenced", seq: 128, route: [2], payload: new Uint8Array() })),
  eitherWay({ type: "credit", channel: 1, bytes: 65536 }),
  { written: { type: "block", channel: 1, blocked: true, player: "bob" } },
  { read: { type: "refused", channel: 1, cause: cause("too_large", "no") } },
  { read: { type: "permitted", channel: 1, member: 2, permissions: listener } },
  eitherWay(data({ delivery: "sequenced", more: true, large: true, seq: 9 })),
  eitherWay({ type: "streamOpen", channel: 1, stream: 1, member: 2, label: "map" }),
  eitherWay({ type: "streamAccept", stream: 1 }),
  eitherWay({ type: "streamCredit", stream: 1, bytes: 65536 }),
  eitherWay({ type: "streamData", stream: 1, payload: hi }),
  eitherWay({ type: "streamEnd", stream: 1 }),
  eitherWay({ type: "streamClose", stream: 1, cause: cause("refused", "no") }),
  eitherWay({ type: "ping", id: 5 }),
  eitherWay({ type: "pong", id: 5, microseconds: 1_000_000 }),
  { read: { type: "memberLeft", channel: 1, member: 1, reason: "left" } },
  { written: { type: "leave", channel: 1 } },
  { read: { type: "ended", channel: 1, cause: cause("moved", "", { temporary: true }) } },
  eitherWay({ type: "close", cause: cause("shutdown", "", { temporary: true, retryAfter: 500 }) }),
  // The frames of direct paths and sealed paths, which a browser skips.
  {}, {}, {}, {}, {}, {},
  { read: { type: "memberAway", channel: 1, member: 1, reason: "timeout" } },
  eitherWay({ type: "ack", channel: 1, received: 300, delivered: 7 }),
  eitherWay({ type: "moving", channel: 1 }),
  eitherWay(data({ notice: true, broadcasts: 8, route: [2, 5], payload: new Uint8Array() })),
  { written: { type: "hearing", channel: 1, lists: [{ listener: "al", speakers: ["bo", "cy"] }, { listener: "bo", speakers: [] }] } },
  { written: data({ delivery: "unreliable", seq: 7, level: 100 }) },
  {
    read: {
      type: "memberJoined", channel: 1, member: 3, permissions: both, player: "bo", metadata: "red",
      resumption: { id: 2, grant: 9, away: false, sync: false, noReplay: true, theirs: 0, yours: 0 },
    },
  },
  { written: { type: "sharedData", streams: [1, 3, 301], payload: hi } },
];

const [, table = ""] = readFileSync("docs/pipe-protocol.md", "utf8").split("## Examples");
const vectors = [...table.matchAll(/\| `([0-9a-f ]+)` \|/g)].map(([, hex = ""]) => fromHex(hex.replaceAll(" ", "")));
const fromRelay = concat(vectors.filter((_, i) => examples[i]?.read ?? !examples[i]?.written));
const read = (hex: string): Incoming[] => [...new FrameReader().read(fromHex(hex.replaceAll(" ", "")))];

test("the manual's examples are written as it shows", () => {
  assert.equal(vectors.length, examples.length);
  vectors.forEach((bytes, i) => {
    const written = examples[i]?.written;
    if (written) assert.equal(toHex(encode(written)), toHex(bytes));
  });
});

test("the manual's examples are read, however the stream is cut", () => {
  for (const size of [1, 2, 7, fromRelay.length]) {
    const [reader, frames]: [FrameReader, Incoming[]] = [new FrameReader(), []];
    for (let at = 0; at < fromRelay.length; at += size) frames.push(...reader.read(fromRelay.slice(at, at + size)));
    assert.deepEqual(frames, examples.flatMap(({ read }) => read ?? []));
  }
});

test("integers are exact up to 2^53, and later fields are ignored", () => {
  const credit = { type: "credit", channel: 2 ** 32 + 1, bytes: Number.MAX_SAFE_INTEGER } as const;
  assert.deepEqual(read(toHex(encode(credit))), [credit]);
  assert.deepEqual(read("16 04 01 02 03 04"), [{ type: "credit", channel: 1, bytes: 2 }]);
});

test("malformed frames are protocol errors", () => {
  const malformed = [
    "20 818002", "20 808080", "04 08 8080808080808010", "20 04 01 03 00 00", "20 04 01 10 00 00", "20 04 01 08 00 00",
    "20 04 01 05 00 00", "20 05 01 00 00 01 80", "15 06 01 01 03 611b62", "16 01 01", "12 01 01",
  ];
  for (const hex of malformed) assert.throws(() => read(hex), { reason: "protocol_error" }, hex);
});

test("damaged bytes are read or refused, and never break the reader", () => {
  const random = seeded(1);
  let refused = 0;
  for (let round = 0; round < 5000; round++) {
    const damaged = fromRelay.map((byte) => (random() < 0.01 ? random() * 256 : byte));
    try {
      read(toHex(damaged));
    } catch (error) {
      assert.ok(error instanceof CulvertError, String(error));
      refused++;
    }
  }
  assert.ok(refused > 500 && refused < 4500, `${refused} were refused`);
});
