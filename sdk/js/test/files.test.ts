import assert from "node:assert/strict";
import { test } from "node:test";
import { sleep } from "../src/async.js";
import { fromHex, toHex, utf8 } from "../src/bytes.js";
import { safeName } from "../src/files/name.js";
import { Downloads } from "../src/files/receive.js";
import { sendFile } from "../src/files/send.js";
import { encodeOffer, fileLabel, replies, TransferReader } from "../src/files/wire.js";
import type { Pipe } from "../src/pipe.js";
import type { StreamOffer } from "../src/stream.js";
import type { Abortable, Bytes } from "../src/types.js";
import { Page } from "./relay.js";

const offer = { name: "a.bin", size: 258, sha256: fromHex("aa".padEnd(64, "0")), metadata: utf8.encode("hi") };
const pinned = `010000000000000102${toHex(offer.sha256)}00050002612e62696e6869`;

const byteByByte = (bytes: Bytes): TransferReader =>
  new TransferReader(
    new ReadableStream({
      start(to) {
        bytes.forEach((byte) => to.enqueue(Uint8Array.of(byte)));
        to.close();
      },
    }),
  );

test("an offer has the bytes that Go's has, and a bad one is refused", async () => {
  assert.equal(toHex(encodeOffer(offer)), pinned);
  assert.deepEqual(await byteByByte(fromHex(pinned)).offer(), offer);
  await assert.rejects(byteByByte(fromHex(pinned.slice(0, -2))).offer(), { reason: "protocol_error" });
  for (const [at, reason] of [[0, "unsupported_version"], [1, "protocol_error"], [41, "protocol_error"], [43, "protocol_error"]] as const) {
    await assert.rejects(byteByByte(fromHex(pinned).with(at, 0xff)).offer(), { reason });
  }
});

test("any name becomes a plain file name", () => {
  const names = {
    "Zoë's 地図.tar.gz": "Zoë's 地図.tar.gz", "../x": "_.._x", "C:\\x": "C__x", "..": "_", "x. .": "x_",
    "Com1 .tar.gz": "_Com1 .tar.gz", "a\u202egpj.exe": "a_gpj.exe", "a\n\u009bb": "a__b",
    [`${"é".repeat(200)}.bin`]: `${"é".repeat(125)}.bin`,
  };
  for (const [offered, safe] of Object.entries(names)) assert.equal(safeName(offered), safe);
});

test("no name is one that a shell or desktop acts on", () => {
  const names = {
    ".bash_profile": "_.bash_profile", "\u200c.profile": "_\u200c.profile", "-rf": "_-rf", "/vimrc": "__vimrc",
    "Desktop.INI": "_Desktop.INI", "a.LNK": "a_LNK", "a.l\u200dnk": "a_l\u200dnk", "a.library-ms": "a_library-ms",
    ".directory": "__directory", "game.exe.config": "game.exe_config", "game.config": "game.config", "a.url.txt": "a.url.txt",
  };
  for (const [offered, safe] of Object.entries(names)) assert.equal(safeName(offered), safe);
});

/** Offers a file and sends some of it. The offset is undefined if the receiver did not ask for any. */
async function start(downloads: Downloads, player: string, size: number, sent = 0) {
  let toReceiver!: ReadableStreamDefaultController<Bytes>;
  let offset: number | undefined;
  const readable = new ReadableStream<Bytes>({ start: (to) => void (toReceiver = to) });
  const write = (reply: Bytes): void => {
    if (reply[0] === replies.start) offset = Number(new DataView(reply.buffer).getBigUint64(1));
  };
  const stream = { player, label: fileLabel, readable, writable: new WritableStream({ write }), close: () => undefined, refuse: () => undefined, share: () => false };
  const offered: StreamOffer = { ...stream, accept: () => stream };
  const cancel = new AbortController();
  const outcome = downloads.receive(offered, { signal: cancel.signal }).catch((error: unknown) => error);
  toReceiver.enqueue(encodeOffer({ ...offer, size }));
  if (sent > 0) toReceiver.enqueue(new Uint8Array(sent));
  await new Promise(setImmediate);
  const stop = (): Promise<unknown> => {
    cancel.abort();
    return outcome;
  };
  return { offset, stop };
}

test("an offer is refused before any byte if it would not fit beside those under way", async () => {
  const downloads = new Downloads({ maxSize: 1600 });
  const first = await start(downloads, "alice", 1001);
  // Bob finds the same limit whether alice's file has 1,001 bytes or 1,100.
  const [over, fitting] = [await start(downloads, "bob", 501), await start(downloads, "bob", 500)];
  const [refusal] = await Promise.all([over.stop(), first.stop(), fitting.stop()]);
  assert.deepEqual([first.offset, over.offset, fitting.offset], [0, undefined, 0]);
  assert.match(String(refusal), /disk_full/);
});

test("the oldest parts that broke off make room, and only for data that comes", async () => {
  const downloads = new Downloads({ maxSize: 1000 });
  const offsets: unknown[] = [];
  for (const [player, size, sent] of [
    ["old", 500, 300], ["new", 500, 300], ["idle", 1000, 0], ["old", 500, 0], ["new", 500, 0], ["large", 700, 600], ["new", 500, 0], ["old", 500, 0],
  ] as const) {
    const { offset, stop } = await start(downloads, player, size, sent);
    offsets.push(offset);
    await stop();
  }
  assert.deepEqual(offsets, [0, 0, 0, 300, 300, 0, 300, 0]);
});

test("discard frees the part of that file alone, and only once it has broken off", async () => {
  const downloads = new Downloads();
  const alices = { ...offer, from: "alice", size: 500, sha256: toHex(offer.sha256) };
  const held = async (): Promise<number | undefined> => {
    const { offset, stop } = await start(downloads, "alice", 500);
    await stop();
    return offset;
  };
  const underWay = await start(downloads, "alice", 500, 300);
  downloads.discard(alices);
  await underWay.stop();
  for (const other of [{ from: "bob" }, { name: "b.bin" }, { sha256: "bb" }]) downloads.discard({ ...alices, ...other });
  assert.equal(await held(), 300);
  downloads.discard(alices);
  assert.equal(await held(), 0);
});

test("a receiver that is deciding keeps its sender waiting with no timer running, as in a hidden tab", async (t) => {
  const [, relay] = await new Page(t).join();
  let [now, heardAt, longestSilence] = [performance.now(), performance.now(), 0];
  t.mock.method(performance, "now", () => now);
  const readable = new ReadableStream<Bytes>({ start: (to) => to.enqueue(encodeOffer(offer)) });
  const writable = new WritableStream({ write: () => void (heardAt = now) });
  const stream = { player: "b", label: fileLabel, readable, writable, close: () => undefined, refuse: () => undefined, share: () => false };
  const cancel = new AbortController();
  const undecided = (): Promise<boolean> => new Promise(() => undefined);
  const receiving = new Downloads().receive({ ...stream, accept: () => stream }, { accept: undecided, signal: cancel.signal });
  for (let ping = 1; ping <= 24; ping++) {
    now += 5000;
    longestSilence = Math.max(longestSilence, now - heardAt);
    relay.say(`04 01 ${toHex(Uint8Array.of(ping))}`);
    await new Promise(setImmediate);
  }
  cancel.abort();
  await assert.rejects(receiving, { name: "AbortError" });
  assert.equal(longestSilence, 5000);
});

test("a player's signal stops that transfer alone, even while it waits for a stream, and the send's signal stops all", async () => {
  const unanswered = { openStream: (_player: string, _label: string, { signal }: Abortable) => sleep(60_000, signal) } as unknown as Pipe;
  const players = Array.from({ length: 60 }, (_, i) => String(i));
  const [all, last] = [new AbortController(), new AbortController()];
  const ended: string[] = [];
  const signals: Partial<Record<string, AbortSignal>> = { 0: AbortSignal.abort(new Error("early")), 59: last.signal };
  const sending = sendFile(unanswered, new File(["x"], "a"), players, {
    signal: all.signal,
    signalFor: (player) => signals[player],
    onResult({ player, error }) {
      ended.push(`${player} ${error?.message ?? ""}`);
      (ended.length === 1 ? last : all).abort(new Error(ended.length === 1 ? "one" : "all"));
    },
  });
  await assert.rejects(sending, { message: "all" });
  assert.deepEqual(ended.slice(0, 2), ["0 early", "59 one"]);
  assert.equal(ended.filter((line) => line.endsWith(" all")).length, 58);
});
