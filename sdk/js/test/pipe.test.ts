import assert from "node:assert/strict";
import { test } from "node:test";
import { Page, taken } from "./relay.js";

const refusal = (status: number, code: string) => (): Promise<Response> =>
  Promise.resolve(Response.json({ error: { code, message: "no" } }, { status }));

test("sequenced messages that come too late are counted as drops", async (t) => {
  const [pipe, relay] = await new Page(t).join();
  for (const seq of [2, 1, 5, 5, 4, 6]) relay.say({ delivery: "sequenced", seq });
  assert.deepEqual(taken(pipe), ["b 2", "b 5 missed 2", "b 6"]);
  assert.equal(pipe.stats?.drops.superseded, 3);
});

test("a game that takes no events loses the oldest unreliable ones, and grants no more credit", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await page.join();
  for (let seq = 1; seq <= 5000; seq++) relay.say({ seq, payload: new Uint8Array(1000) });
  assert.equal(pipe.stats?.drops.backlog, 5000 - Math.floor((4 << 20) / 1064));
  for (let n = 0; n < 128; n++) relay.say({ delivery: "reliable", payload: new Uint8Array(16384) });
  await page.pass(0);
  assert.equal(pipe.error?.reason, "protocol_error");
});

test("reliable sends wait for room, can be aborted, and are bounded", async (t) => {
  const page = new Page(t);
  const [pipe] = await page.join();
  const megabyte = new Uint8Array(1 << 20);
  await pipe.send(megabyte);
  await pipe.send(megabyte);
  const aborts = Array.from({ length: 16 }, () => new AbortController());
  const waiting = aborts.map(({ signal }) => pipe.send(megabyte, { signal }));
  await assert.rejects(pipe.send(megabyte), { reason: "backlog_full" });
  for (const abort of aborts) abort.abort();
  for (const send of waiting) await assert.rejects(send, { name: "AbortError" });
  await page.pass(0);
  assert.ok(pipe.bufferedAmount < 3 << 20);
});

test("pings are answered with no timer running, as in a hidden tab", async (t) => {
  const [, relay] = await new Page(t).join();
  relay.written = "";
  relay.say("04 01 07");
  await Promise.resolve();
  assert.match(relay.written, /^05..07/);
});

test("the game is asked for a ticket once the broker has forgotten the match", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await page.join({ newTicket: (old) => ({ ...old, token: "new" }) });
  page.answerRenewals(refusal(404, "unknown_match"));
  relay.close();
  await page.pass(1000);
  assert.match((await page.admit()).written, /036e6577/);
  assert.deepEqual(taken(pipe), ["reconnecting connection_lost", "rejoined"]);
});

test("a leave that is cut short by a close does not report success", async (t) => {
  const page = new Page(t);
  const [pipe] = await page.join();
  await pipe.send("unconfirmed");
  const outcomes = Promise.allSettled([pipe.leave(), pipe.close()]);
  await page.pass(2500);
  assert.deepEqual((await outcomes).map(({ status }) => status), ["rejected", "rejected"]);
});

test("heartbeats slow down while nothing flows, and quicken with the next message", async (t) => {
  const page = new Page(t);
  const [, relay] = await page.join();
  let answered = 0;
  const pingsIn = async (milliseconds: number): Promise<number> => {
    const before = answered;
    for (let passed = 0; passed < milliseconds; passed += 500) {
      await page.pass(450);
      const pings = [...relay.written.matchAll(/0421(..)0{64}/g)];
      if (pings.length > answered) relay.say(`0502${pings.at(-1)?.[1] ?? ""}00`);
      answered = pings.length;
    }
    return answered - before;
  };
  await pingsIn(6000);
  assert.equal(await pingsIn(30_000), 10);
  relay.say({ seq: 1 });
  assert.equal(await pingsIn(4000), 8);
});
