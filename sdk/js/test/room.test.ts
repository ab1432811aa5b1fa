import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import { decode, encode, type Request } from "../src/room/codec.js";
import { hostRoom, joinRoom, maxPayload, type Room } from "../src/room/index.js";

interface Vector {
  message: string;
  fields?: { payload?: string };
  hex: string;
}

const vectors = JSON.parse(readFileSync("relay/blitz/testdata/frames.json", "utf8")) as Record<
  "valid" | "trailing" | "refused",
  Vector[]
>;
const onlySent = ["HostRegister", "ClientJoin", "Kick", "HostClaim", "HostPromotionAck"];
const isSent = ({ message }: Vector) => onlySent.includes(message) || message.endsWith("Data");
const isReceived = ({ message }: Vector) => !onlySent.includes(message);

const bytes = (hex: string) => Uint8Array.from(Buffer.from(hex, "hex"));
const toHex = (data: Uint8Array) => Buffer.from(data).toString("hex");
const decoded = ({ hex, message }: Vector) => decode(bytes(hex).buffer, message === "HostData");

function meaning({ message, fields }: Vector): object {
  return { type: message, ...fields, ...(fields?.payload !== undefined && { payload: bytes(fields.payload) }) };
}

function some(list: Vector[]): Vector[] {
  assert.ok(list.length > 10);
  return list;
}

test("room requests encode to the official codec's bytes", () => {
  for (const vector of some(vectors.valid.filter(isSent))) {
    assert.equal(toHex(encode(meaning(vector) as Request)), vector.hex);
  }
});

test("room notices decode from the official codec's bytes", () => {
  for (const vector of some([...vectors.valid, ...vectors.trailing].filter(isReceived))) {
    assert.deepEqual(decoded(vector), meaning(vector));
  }
});

test("malformed room notices are refused", () => {
  for (const vector of some(vectors.refused.filter(isReceived))) {
    assert.notEqual(decoded(vector)?.type, vector.message, vector.hex);
  }
});

/** A WebSocket whose other end is the test. */
class ScriptedSocket {
  static readonly OPEN = 1;
  static latest: ScriptedSocket;
  readyState = ScriptedSocket.OPEN;
  bufferedAmount = 0;
  readonly sent: string[] = [];
  onopen?: () => void;
  onmessage?: (event: { data: ArrayBuffer }) => void;
  onclose?: (event: { reason: string; wasClean: boolean }) => void;

  constructor() {
    ScriptedSocket.latest = this;
  }

  send(data: string | Uint8Array): void {
    this.sent.push(typeof data === "string" ? data : toHex(data.subarray(0, 64)));
  }

  close(): void {
    this.readyState = 3;
  }

  /** Delivers a message, with that many zeros after it. */
  says(hex: string, padding = 0): void {
    const message = new Uint8Array(hex.length / 2 + padding);
    message.set(bytes(hex));
    this.onmessage?.({ data: message.buffer });
  }
}

Object.assign(globalThis, { WebSocket: ScriptedSocket });

const relay = { url: "ws://relay.test/v1/rooms", key: "key" };
const [code, token] = [toHex(Buffer.from("K7M2QX9P")), "41".repeat(32)];
const offer = `0b0804002000${code}${token}`;

/** A room makes the page's key before it dials. */
async function nextSocket(): Promise<ScriptedSocket> {
  const before = ScriptedSocket.latest;
  while (ScriptedSocket.latest === before) await new Promise(setImmediate);
  return ScriptedSocket.latest;
}

async function joined(t: TestContext, declinePromotion = false): Promise<[Room, ScriptedSocket]> {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const dialled = nextSocket();
  const joining = joinRoom("k7m2qx9p", { ...relay, declinePromotion });
  const socket = await dialled;
  socket.onopen?.();
  assert.match(socket.sent.join(), /^key,403059[0-9a-f]{122},0208/);
  socket.says("08");
  socket.sent.length = 0;
  return [await joining, socket];
}

function taken(room: Room): string[] {
  const types = [];
  for (let event = room.poll(); event; event = room.poll()) types.push(event.type === "message" ? event.delivery : event.type);
  return types;
}

test("a promoted room client claims on a new socket, once the old one has closed", async (t) => {
  const [room, old] = await joined(t);
  for (const hex of ["0c", "0c", offer]) old.says(hex);
  assert.deepEqual(old.sent, [`0e08002000${code}${token}`]);
  await assert.rejects(room.sendToHost("x"), { reason: "no_host" });
  old.onclose?.({ reason: "closed", wasClean: true });
  const next = ScriptedSocket.latest;
  next.onopen?.();
  assert.deepEqual(next.sent, ["key", `0a08002000${code}${token}`]);
  for (const hex of [`07082000${code}${token}`, "050200000001", "0302000000", "050200000002"]) next.says(hex);
  assert.deepEqual(taken(room), ["hostUnavailable", "promoted", "connected", "sequenced"]);
  await assert.rejects(room.sendToHost("x"), { reason: "not_permitted" });
});

test("a room client can decline promotion", async (t) => {
  const [room, socket] = await joined(t, true);
  socket.says(offer);
  assert.equal((await room.closed).reason, "promotion_declined");
  assert.deepEqual(socket.sent, []);
});

test("a room's untaken events are bounded", async (t) => {
  const [room, socket] = await joined(t);
  socket.says("0500");
  for (let n = 0; n < 5000; n++) socket.says("0501", 896);
  socket.says("0500");
  assert.deepEqual(taken(room), ["reliable", ...Array<string>(1024).fill("unreliable"), "reliable"]);
  for (let n = 0; n < 40; n++) socket.says("0500", 2 << 20);
  assert.deepEqual(taken(room), [...Array<string>(32).fill("reliable"), "closed"]);
  assert.equal((await room.closed).reason, "slow_receiver");
});

test("a room socket that is behind drops unreliable data, and holds reliable senders up", async (t) => {
  const [room, socket] = await joined(t);
  let now = 0;
  t.mock.method(performance, "now", () => now);
  await room.sendToHost("a", { delivery: "unreliable" });
  socket.bufferedAmount = 3;
  await room.sendToHost("b", { delivery: "unreliable" });
  socket.bufferedAmount = 6;
  now = 151;
  await room.sendToHost("c", { delivery: "unreliable" });
  socket.bufferedAmount = 2 << 20;
  const sending = room.sendToHost("d");
  assert.equal(await Promise.race([sending, new Promise((resolve) => setImmediate(resolve, "waits"))]), "waits");
  socket.bufferedAmount = 17 << 20;
  await assert.rejects(room.sendToHost("e"), { reason: "backlog_full" });
  socket.bufferedAmount = 0;
  await sending;
  await room.sendToHost("f", { delivery: "sequenced" });
  assert.deepEqual(socket.sent, ["050161", "050162", "050064", "050266"]);
});

test("a room notices a silent relay, which empty messages put off", async (t) => {
  const [room, socket] = await joined(t);
  t.mock.timers.tick(55_000);
  socket.says("");
  t.mock.timers.tick(55_000);
  assert.deepEqual(taken(room), []);
  t.mock.timers.tick(5000);
  assert.equal((await room.closed).reason, "timeout");
});

test("room calls refuse bad arguments, and follow their signals", async (t) => {
  const [room] = await joined(t);
  await assert.rejects(room.sendToHost(new Uint8Array(maxPayload.unreliable + 1), { delivery: "unreliable" }), /too_large.*1343/);
  await assert.rejects(room.broadcast("x"), { reason: "not_permitted" });
  await assert.rejects(room.send(-1, "x"), RangeError);
  await assert.rejects(hostRoom({ ...relay, maximumClients: 65_537 }), RangeError);

  const controller = new AbortController();
  const dialled = nextSocket();
  const waiting = [hostRoom({ ...relay, maximumClients: 1, signal: controller.signal }), room.events(controller).next()];
  await dialled;
  controller.abort();
  await Promise.all(waiting.map((call) => assert.rejects(call, { name: "AbortError" })));
  assert.notEqual(ScriptedSocket.latest.readyState, ScriptedSocket.OPEN);
});
