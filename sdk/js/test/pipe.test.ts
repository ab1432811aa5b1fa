import assert from "node:assert/strict";
import { test } from "node:test";
import { Page, taken, ticket } from "./relay.js";

const refusal = (status: number, code: string) => (): Promise<Response> =>
  Promise.resolve(Response.json({ error: { code, message: "no" } }, { status }));

test("sequenced messages never go backwards, and gaps are counted", async (t) => {
  const [pipe, relay] = await new Page(t).join();
  for (const seq of [2, 1, 5, 5, 4, 6]) relay.say({ delivery: "sequenced", seq });
  assert.deepEqual(taken(pipe), ["b 2", "b 5 missed 2", "b 6"]);
  assert.equal(pipe.stats?.drops.superseded, 3);
});

test("a message to a list takes no number from the broadcasts", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await page.join();
  relay.written = "";
  for (const to of [undefined, ["b"], undefined]) await pipe.send(Uint8Array.of(9), { delivery: "unreliable", to });
  await page.pass(0);
  assert.ok(relay.written.includes("2005 01010100 09 2008 01110101020101 09 2005 01010200 09".replaceAll(" ", "")), relay.written);
});

test("a message that overtakes its sender's join waits for it, but not for long", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await page.join();
  relay.say({ route: [3], seq: 1 });
  await page.pass(500);
  relay.say({ route: [3], seq: 2 });
  relay.say("14 05 01 03 03 01 63");
  assert.deepEqual(taken(pipe), ["joined", "c 2"]);
});

test("a large message that its sender gave up is not delivered", async (t) => {
  const [pipe, relay] = await new Page(t).join();
  relay.say({ large: true, more: true, seq: 1, payload: Uint8Array.of(1) });
  relay.say({ large: true, more: true, seq: 2, payload: Uint8Array.of(2) });
  relay.say({ large: true, seq: 2, payload: Uint8Array.of(3) });
  assert.deepEqual(pipe.poll(), { type: "message", from: "b", data: Uint8Array.of(2, 3), delivery: "unreliable", seq: 2, missed: 0 });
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

test("a silent relay is kept until the broker names another, and what was sent in the gap follows", async (t) => {
  const page = new Page(t);
  const [pipe] = await page.join();
  page.answerRenewals(() => Promise.resolve(Response.json(ticket)));
  await page.pass(5000);
  assert.deepEqual([taken(pipe), page.sockets.length], [[], 1]);

  page.answerRenewals(() => Promise.resolve(Response.json({ ...ticket, relay: { ...ticket.relay, run: "second" } })));
  await page.pass(1500);
  await pipe.send("hi");
  const second = await page.admit();
  await page.pass(0);
  assert.deepEqual(taken(pipe), ["reconnecting moved", "rejoined"]);
  assert.match(second.written, /2006010000006869/);
});

for (const [name, answer, reason] of [
  ["a kick", refusal(410, "kicked"), "kicked"],
  ["a forgotten match", refusal(404, "unknown_match"), "unknown_match"],
  ["a broker that stays down", refusal(503, "unavailable"), "unreachable"],
] as const) {
  test(`${name} ends the reconnecting`, async (t) => {
    const page = new Page(t);
    const [pipe, relay] = await page.join({ reconnectTimeout: 5000 });
    page.answerRenewals(answer);
    relay.close();
    await page.pass(6000);
    assert.deepEqual(taken(pipe), ["reconnecting connection_lost", `closed ${reason}`]);
  });
}

test("the game is asked for a ticket once the broker has forgotten the match", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await page.join({ newTicket: (old) => ({ ...old, token: "new" }) });
  page.answerRenewals(refusal(404, "unknown_match"));
  relay.close();
  await page.pass(1000);
  assert.match((await page.admit()).written, /036e6577/);
  assert.deepEqual(taken(pipe), ["reconnecting connection_lost", "rejoined"]);
});

test("leaving in a gap reports that reliable messages may be lost", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await page.join();
  await pipe.send("unconfirmed");
  relay.close();
  await page.pass(0);
  await assert.rejects(pipe.leave(), { reason: "connection_lost" });
});

test("a large message that grows past its limit is dropped, and costs nothing else", async (t) => {
  const [pipe, relay] = await new Page(t).join();
  for (let n = 1; n <= 20; n++) relay.say({ large: true, more: n < 20, seq: 1, payload: new Uint8Array(16384) });
  relay.say({ large: true, seq: 2 });
  assert.deepEqual(taken(pipe), ["b 2"]);
});

test("a leave that is cut short by a close does not report success", async (t) => {
  const page = new Page(t);
  const [pipe] = await page.join();
  await pipe.send("unconfirmed");
  const outcomes = Promise.allSettled([pipe.leave(), pipe.close()]);
  await page.pass(2500);
  assert.deepEqual((await outcomes).map(({ status }) => status), ["rejected", "rejected"]);
});
