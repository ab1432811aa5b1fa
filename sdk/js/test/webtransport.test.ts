import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Link } from "../src/link/link.js";
import { Outbox } from "../src/link/outbox.js";
import { Client } from "../src/index.js";
import { dialWebTransport } from "../src/transport/webtransport.js";
import { Page, Socket, ticket } from "./relay.js";

const never = new Promise<never>(() => undefined);

/** Stands in for a browser's WebTransport whose datagrams do not leave. */
class Session {
  static dialled: Session[] = [];
  readonly ready = Promise.resolve();
  readonly closed = never;
  readonly datagrams = { maxDatagramSize: 1200, readable: new ReadableStream(), writable: new WritableStream({ write: () => never }) };
  readonly counts = { droppedIncoming: 0, expiredOutgoing: 0 };

  constructor() {
    Session.dialled.push(this);
  }

  createBidirectionalStream = (): Promise<object> => Promise.resolve({ readable: new ReadableStream(), writable: new WritableStream() });
  getStats = (): Promise<object> => Promise.resolve({ datagrams: { ...this.counts } });
  close = (): void => undefined;
}

function browser(t: TestContext, userAgent = ""): Page {
  Session.dialled = [];
  Object.assign(globalThis, { WebTransport: Session });
  Object.defineProperty(globalThis, "navigator", { value: { userAgent }, configurable: true });
  return new Page(t);
}

const both = { ...ticket, relay: { ...ticket.relay, endpoints: [{ transport: "webtransport", url: "https://relay.test" }, ...ticket.relay.endpoints] } };
const webKit = "AppleWebKit/605.1.15 (KHTML, like Gecko)";
const iPhone = `Mozilla/5.0 (iPhone; CPU iPhone OS 18_7 like Mac OS X) ${webKit}`;
const mac = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)";
const safari = `${mac} ${webKit} Version/26.4 Safari/605.1.15`;

for (const [name, userAgent, first] of [
  ["Safari, on a Mac or an iPad", safari, "websocket"],
  ["Chrome on iOS", `${iPhone} CriOS/146.0 Mobile/15E148 Safari/604.1`, "websocket"],
  ["Firefox on iOS", `${iPhone} FxiOS/148.0 Mobile/15E148 Safari/605.1.15`, "websocket"],
  ["Edge on iOS", `${iPhone} EdgiOS/146.0 Version/18.0 Mobile/15E148 Safari/604.1`, "websocket"],
  ["an iOS app's web view", `${iPhone} Mobile/15E148`, "websocket"],
  ["Chrome on a Mac", `${mac} AppleWebKit/537.36 (KHTML, like Gecko) Chrome/146.0.0.0 Safari/537.36`, "webtransport"],
  ["Firefox on a Mac", `${mac} Gecko/20100101 Firefox/148.0`, "webtransport"],
] as const) {
  test(`${name} prefers ${first}`, async (t) => {
    const page = browser(t, userAgent);
    void new Client().join(both);
    await page.pass(1000);
    assert.deepEqual([page.sockets.length, Session.dialled.length], first === "websocket" ? [1, 0] : [0, 1]);
  });
}

test("in WebKit, WebTransport does not overtake a slow WebSocket, but replaces one that fails", async (t) => {
  const page = browser(t, safari);
  const slow = new Socket();
  Object.assign(globalThis, { WebSocket: new Proxy(Socket, { construct: () => slow }) });
  void new Client().join(both);
  await page.pass(3000);
  assert.equal(Session.dialled.length, 0);
  slow.close();
  await page.pass(0);
  assert.equal(Session.dialled.length, 1);
});

async function link(): Promise<[Link, Outbox]> {
  const outbox = new Outbox();
  return [new Link(await dialWebTransport("https://relay.test", [], new AbortController().signal), outbox, () => undefined), outbox];
}

test("messages that find the browser's datagram queue full are counted as drops", async (t) => {
  const page = browser(t);
  const [{ flight }, outbox] = await link();
  t.mock.method(flight, "budget", () => ({ unreliable: 10_000_000, reliable: 0, stream: 0 }));
  let left = 2 * 1030; // two fit in a datagram
  outbox.schedule("small", { take: () => (left-- > 0 ? new Uint8Array(500) : undefined) });
  await page.pass(0);
  assert.deepEqual(outbox.drops, { backlog: 2 * (1030 - 1024) });
});

test("datagrams that the browser says it discarded are counted, once", async (t) => {
  const page = browser(t);
  const [, outbox] = await link();
  for (const counts of [{ droppedIncoming: 3 }, { droppedIncoming: 5, expiredOutgoing: 2 }]) {
    Object.assign(Session.dialled[0]?.counts ?? {}, counts);
    await page.pass(1500);
  }
  assert.deepEqual(outbox.drops, { backlog: 5, stale: 2 });
});
