import assert from "node:assert/strict";
import { test } from "node:test";
import { fromHex, toHex, utf8 } from "../src/bytes.js";
import { safeName } from "../src/files/name.js";
import { encodeOffer, TransferReader } from "../src/files/wire.js";
import type { Bytes } from "../src/types.js";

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
    "Zoë's 地図.tar.gz": "Zoë's 地図.tar.gz", ".config": ".config", "../x": ".._x", "C:\\x": "C__x", "..": "_", "x. .": "x_",
    "Com1 .tar.gz": "_Com1 .tar.gz", "a\u202egpj.exe": "a_gpj.exe", "a\n\u009bb": "a__b",
    [`${"é".repeat(200)}.bin`]: `${"é".repeat(125)}.bin`,
  };
  for (const [offered, safe] of Object.entries(names)) assert.equal(safeName(offered), safe);
});
