// What a page adds to the shared scenarios of resumption.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Client, type ClientOptions, type Pipe } from "../src/index.js";
import { Page, taken, ticket } from "./relay.js";
import { ScriptedRelay } from "./scripted-relay.js";

class Scene {
  readonly page: Page;
  readonly relay = new ScriptedRelay();

  constructor(t: TestContext) {
    this.page = new Page(t);
  }

  /** Lets the client's pending work run, with the clock stopped. */
  async say(...frames: string[]): Promise<void> {
    await new Promise(setImmediate);
    this.relay.receive(this.page.sockets);
    for (const frame of frames) this.relay.current.say(frame.split(" "));
    await new Promise(setImmediate);
    this.relay.receive(this.page.sockets);
  }

  async pass(milliseconds: number): Promise<void> {
    for (let passed = 0; passed < milliseconds; passed += 50) {
      this.relay.answerPings();
      this.page.tick(50);
      await this.say();
    }
  }

  async join(options?: ClientOptions, given = ticket): Promise<Pipe> {
    const joining = new Client(options).join(given);
    await this.say("Welcome 1 51", 'MemberJoined 1 1 3 "bob" 1 11 0 0 0', 'Joined 1 2 3 99000000 "secret" 70 2 0 0 30000');
    this.expect("Hello ...", "Join ...");
    const pipe = await joining;
    pipe.poll();
    return pipe;
  }

  expect(...frames: string[]): void {
    for (const frame of frames) assert.ok(this.relay.take(frame.split(" ")), `${frame}, and not ${this.relay.frames[0]?.name ?? "nothing"}`);
  }
}

function setGlobal(t: TestContext, name: string, value: unknown): void {
  Reflect.set(globalThis, name, value);
  t.after(() => Reflect.deleteProperty(globalThis, name));
}

test("a hidden tab acknowledges with no timer, and so does any tab that is pinged", async (t) => {
  const scene = new Scene(t);
  await scene.join();
  await scene.say("Data 1 0 2 [1] a");
  await scene.say("Ping 1");
  assert.equal(scene.relay.current.totals["Ack"], 1);
  setGlobal(t, "document", { hidden: true });
  await scene.say("Data 1 0 4 [1] b");
  assert.equal(scene.relay.current.totals["Ack"], 2);
});

for (const [persisted, reason, event] of [[false, "left", "closed left"], [true, "connection_lost", "reconnecting connection_lost"]] as const) {
  test(`a page that is ${persisted ? "cached" : "closed"} writes what waits, and Close with ${reason}, before pagehide returns`, async (t) => {
    const [scene, window] = [new Scene(t), new EventTarget()];
    setGlobal(t, "window", window);
    const pipe = await scene.join();
    void pipe.send("bye");
    window.dispatchEvent(Object.assign(new Event("pagehide"), { persisted }));
    assert.match(Buffer.from(scene.relay.current.socket.written, "hex").toString(), new RegExp(`bye.*${reason}`, "s"));
    await scene.say();
    assert.deepEqual(taken(pipe), [event]);
  });
}

test("a close that runs out of time leaves, and says what was not confirmed", async (t) => {
  const scene = new Scene(t);
  const pipe = await scene.join();
  for (const text of "abc") await pipe.send(text);
  await scene.say("Ack 1 3 1");
  const closing = assert.rejects(pipe.close(), { reason: "timeout", message: /2 reliable messages were not confirmed/ });
  await scene.pass(2100);
  await closing;
  scene.expect("Data ...", "Data ...", "Data ...", "Leave 1");
});

test("at most 8 MiB are kept for a missing member, and a flush tells of the rest once", async (t) => {
  const scene = new Scene(t);
  const pipe = await scene.join();
  scene.page.answerRenewals(() => Promise.resolve(Response.json({ ...ticket, relay: { ...ticket.relay, run: "second" } })));
  await scene.say('Ended 1 "moved" 1 0 ""');
  await scene.pass(100);
  await scene.say("Welcome 1 51", 'Joined 1 1 3 99000000 "newer" 80 1 0 0 30000');
  for (let sent = 1; sent <= 10; sent++) {
    await pipe.send(new Uint8Array(1_000_000));
    await scene.say(`Ack 1 ${sent} ${sent}`);
  }
  const flushing = assert.rejects(pipe.flush(), { reason: "messages_lost", message: /2 reliable messages/ });
  await scene.say('MemberJoined 1 2 3 "bob" 2 11 2 0 20', "Ack 1 19 19");
  await flushing;
  await pipe.flush();
});

test("the game's ticket is spared while the relay holds the membership, and otherwise starts afresh", async (t) => {
  const scene = new Scene(t);
  const pipe = await scene.join({ newTicket: (old) => ({ ...old, token: "new" }) }, { ...ticket, brokerPin: "ab".repeat(32) });
  await pipe.send("unconfirmed");
  await scene.say("Data 1 0 9 [1] before");
  scene.expect("Data ...");
  for (let cuts = 0; cuts < 2; cuts++) {
    scene.relay.current.socket.close();
    await scene.pass(600);
    scene.expect("Hello ...", 'Join 1 524288 3 new-nonce "secret" "" 70 1 2');
  }
  await scene.say("Welcome 1 51", 'Ended 1 "token_expired" 1 0 ""');
  await scene.pass(1000);
  scene.expect("Hello ...", 'Join 1 524288 0 new-nonce "new"');
  await scene.say("Welcome 1 51", 'MemberJoined 1 1 3 "bob" 1 11 0 0 0', 'Joined 1 3 3 65536 "newer" 71 3 0 0 30000', "Data 1 0 3 [1] after");
  assert.deepEqual(taken(pipe), ["bob 0", "reconnecting connection_lost", "rejoined", "gap", "bob 0"]);
  await assert.rejects(pipe.flush(), { reason: "messages_lost" });
  await pipe.send("first");
  await scene.say();
  scene.expect("Data 1 0 2 [] first");
});
