import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, type ClientOptions, type Pipe, type Ticket } from "../src/index.js";
import { Page, type Socket, taken, ticket } from "./relay.js";

const pinned = { ...ticket, brokerPin: "ab".repeat(32) };
const up = (): Promise<Response> => Promise.resolve(Response.json(ticket));
const noAnswer = (): Promise<Response> => Promise.reject(new TypeError("Failed to fetch"));

async function join(page: Page, given: Ticket, options?: ClientOptions): Promise<[Pipe, Socket]> {
  const joining = new Client(options).join(given);
  const relay = await page.admit();
  const pipe = await joining;
  pipe.poll();
  return [pipe, relay];
}

for (const [name, given, within, cure] of [
  ["has only its own key", pinned, 1000, /no certificate that a browser trusts.*--tls-cert.*newTicket/],
  ["has never answered", ticket, 12_000, /never answered this page.*certificate.*newTicket/],
] as const) {
  test(`a lost pipe soon closes, and says why, if its broker ${name}`, async (t) => {
    const page = new Page(t);
    const [pipe, relay] = await join(page, given);
    relay.close();
    await page.pass(within);
    assert.deepEqual(taken(pipe), ["reconnecting connection_lost", "closed unreachable"]);
    assert.match(pipe.error?.message ?? "", cure);
  });

  test(`a relay's silence does not close a pipe whose broker ${name}`, async (t) => {
    const page = new Page(t);
    const [pipe] = await join(page, given);
    await page.pass(20_000);
    assert.deepEqual(taken(pipe), []);
  });
}

for (const [name, given, answer] of [
  ["with a certificate", ticket, up],
  ["whose own key the user has accepted", pinned, up],
  ["that has only ever refused", ticket, () => Promise.resolve(new Response("", { status: 429 }))],
] as const) {
  test(`a broker ${name} is waited for while it restarts`, async (t) => {
    const page = new Page(t);
    page.answerRenewals(answer);
    const [pipe, relay] = await join(page, given);
    page.answerRenewals(noAnswer);
    relay.close();
    await page.pass(120_000);
    page.answerRenewals(up);
    await page.pass(2000);
    await page.admit();
    assert.deepEqual(taken(pipe), ["reconnecting connection_lost", "rejoined"]);
  });
}

test("a broker that was down at the join is asked again, until it has answered", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await join(page, ticket);
  const answers = t.mock.fn(up);
  page.answerRenewals(answers);
  for (let n = 0; n < 25; n++) {
    await page.pass(150);
    relay.say("04 01 07"); // the relay is alive
  }
  assert.equal(answers.mock.callCount(), 1);
  page.answerRenewals(noAnswer);
  relay.close();
  await page.pass(60_000);
  assert.deepEqual(taken(pipe), ["reconnecting connection_lost"]);
});

test("the game is asked for a ticket when the broker has never answered", async (t) => {
  const page = new Page(t);
  const [pipe, relay] = await join(page, ticket, { newTicket: (old) => ({ ...old, token: "new" }) });
  relay.close();
  await page.pass(12_000);
  assert.match((await page.admit()).written, /036e6577/);
  assert.deepEqual(taken(pipe), ["reconnecting connection_lost", "rejoined"]);
});
