// Runs the scenarios that all SDKs share. sdk/scenarios/README.md has their format.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { messageOf, reasonOf } from "../src/error.js";
import { Client, type Delivery, type Pipe, type PipeStream, type Sendable, type StreamOffer, type Ticket } from "../src/index.js";
import { Page, ticket } from "./relay.js";
import { ScriptedRelay } from "./scripted-relay.js";

const [folder, tick, patience] = ["sdk/scenarios", 10, 2000];

const scenarios = new Map<string, string[]>();
for (const file of readdirSync(folder).filter((name) => name.endsWith(".txt"))) {
  for (const scenario of readFileSync(`${folder}/${file}`, "utf8").split(/^= /m).slice(1)) {
    const [name = "", ...lines] = scenario.split(/\r?\n/).filter((line) => line !== "" && !line.startsWith("#"));
    scenarios.set(name, lines);
  }
}
assert.ok(scenarios.size > 0);

const ticketFor = (run: string, token: string): Ticket => ({ ...ticket, pipe: "game", token, relay: { ...ticket.relay, run } });
const failureOf = (error: unknown): string => reasonOf(error) || messageOf(error);

class Runner {
  readonly #relay = new ScriptedRelay();
  readonly #results: string[] = [];
  #line = "";
  #level = 0;
  #answer = ["503", "unavailable"];
  #authorization: string | undefined;
  #lost: string | undefined;
  #pipe: Pipe | undefined;
  #offer: StreamOffer | undefined;
  #stream: PipeStream | undefined;
  readonly #streams: [PipeStream | undefined, WritableStreamDefaultWriter<Sendable> | undefined][] = [];
  #writer: WritableStreamDefaultWriter<Sendable> | undefined;

  constructor(private readonly page: Page) {
    globalThis.fetch = (url, init) => {
      const request = new Request(url, init);
      const { pathname, searchParams } = new URL(request.url);
      if (request.method !== "POST" || pathname !== "/v1/tokens/renew") return Promise.resolve(new Response("", { status: 404 }));
      this.#authorization = request.headers.get("Authorization") ?? "";
      this.#lost = searchParams.get("lost") ?? "none";
      const [first = "", second = ""] = this.#answer;
      const status = Number(first);
      return Promise.resolve(status ? Response.json({ error: { code: second, message: "no" } }, { status }) : Response.json(ticketFor(first, second)));
    };
  }

  async run(name: string): Promise<void> {
    for (this.#line of scenarios.get(name) ?? this.#fail("no such scenario")) {
      await this.step(this.#line.replace(/(\w)\*(\d+)/g, (_, letter: string, count: string) => letter.repeat(Number(count))).split(" "));
    }
  }

  async step(words: string[]): Promise<void> {
    await this.#perform(words);
    await this.#settle();
  }

  async #perform([verb = "", ...args]: string[]): Promise<void> {
    const [relay, text] = [this.#relay, args.join(" ")];
    switch (verb) {
      case "after":
        return this.run(text);
      case "repeat":
        for (let n = 0; n < Number(args[0]); n++) await this.step(args.slice(1));
        return;
      case "wait":
        for (let passed = 0; passed < Number(text); passed += tick) await this.#tick();
        return;
      case "relay":
        relay.current.say(args);
        return;
      case "on":
        relay.current = relay.connections[Number(text) - 1] ?? this.#fail("no such connection");
        return;
      case "cut":
        relay.current.socket.close();
        return;
      case "silence":
        relay.current.silent = true;
        return;
      case "broker":
        this.#answer = args;
        return;
      case "client":
        return this.#await(() => relay.take(args));
      case "event":
        return this.#expect(text, () => this.#nextEvent());
      case "last": {
        let last: string | undefined;
        for (let event = this.#nextEvent(); event; event = this.#nextEvent()) last = event;
        return this.#expect(text, () => last);
      }
      case "result":
        return this.#expect(text, () => this.#results.shift());
      case "renewed":
        return this.#expect(`Bearer ${text}`, () => this.#authorization);
      case "reported":
        return this.#expect(text, () => this.#lost);
      case "total": {
        const total = relay.current.totals[args[0] ?? ""] ?? 0;
        if (total < Number(args[1]) || total > Number(args[2])) this.#fail(`it is ${total}`);
        return;
      }
      case "quiet": {
        await this.step(["wait", text]);
        const got = this.#results.shift() ?? this.#nextEvent();
        if (got !== undefined || relay.frames.length > 0) this.#fail(`got ${got ?? "a frame"}`);
        return;
      }
      default:
        return this.#call(verb, args);
    }
  }

  /** Does what the game would. */
  async #call(verb: string, [first = "", second = "", ...players]: string[]): Promise<void> {
    if (verb === "join") {
      const client = new Client({ transports: ["websocket"], reconnectTimeout: 10_000 });
      this.#start(client.join(ticketFor("one", "first")).then((pipe) => (this.#pipe = pipe))); return;
    }
    const pipe = this.#pipe ?? this.#fail("there is no pipe");
    switch (verb) {
      case "leave":
      case "flush":
        this.#start(pipe[verb]());
        return;
      case "open":
        this.#start(pipe.openStream(first, second).then((stream) => this.#use(stream)));
        return;
      case "send":
        return pipe.send(second, { delivery: first as Delivery, level: this.#level, to: players.length > 0 ? players : undefined }).catch((error: unknown) => {
          this.#results.push(failureOf(error));
        });
      case "level":
        this.#level = Number(first);
        return;
      case "hear": {
        const lists = [first, second, ...players].filter(Boolean).map((list) => list.split(/[:,]/).filter(Boolean));
        try {
          pipe.setHearing(new Map(lists.map(([listener = "", ...speakers]) => [listener, speakers])));
        } catch (error) {
          this.#results.push(failureOf(error));
        }
        return;
      }
      case "metadata":
        assert.equal([...pipe.members, pipe.self].find(({ player }) => player === first)?.metadata, second);
        return;
      case "block":
      case "unblock":
        pipe[verb](first);
        return;
      case "accept":
        this.#use(this.#offer?.accept());
        return;
      case "refuse":
        return this.#offer?.refuse();
      case "share":
        assert.equal(this.#stream?.share(first, Number(second)) ? "shared" : "alone", players[0]);
        return;
      case "stream":
        [this.#stream, this.#writer] = this.#streams[Number(first) - 1] ?? [];
        return;
      case "write":
        return this.#writer?.write(first);
      case "end":
        return this.#writer?.close();
      case "close":
        return this.#stream?.close();
      case "read": {
        let read = "";
        const sink = new WritableStream<Uint8Array>({ write: (chunk) => void (read += Buffer.from(chunk).toString()) });
        void this.#stream?.readable.pipeTo(sink).then(() => "ok", failureOf).then((result) => this.#results.push(`${result} ${read}`));
        return;
      }
      default:
        this.#fail("no such step");
    }
  }

  #use(stream: PipeStream | undefined): void {
    [this.#stream, this.#writer] = [stream, stream?.writable.getWriter()];
    this.#streams.push([this.#stream, this.#writer]);
  }

  #start(call: Promise<unknown>): void {
    void call.then(() => "ok", failureOf).then((result) => this.#results.push(result));
  }

  #nextEvent(): string | undefined {
    const e = this.#pipe?.poll();
    if (!e) return undefined;
    if (e.type === "message") return `message ${e.from} ${e.delivery} ${Buffer.from(e.data).toString()} ${e.seq} ${e.missed}`;
    if (e.type === "stream") {
      this.#offer = e.offer;
      return `stream ${e.from} ${e.offer.label}`;
    }
    return "from" in e ? `${e.type} ${e.from}` : "error" in e ? `${e.type} ${e.error.reason}` : e.type;
  }

  async #settle(): Promise<void> {
    await new Promise(setImmediate);
    this.#relay.receive(this.page.sockets);
  }

  async #tick(): Promise<void> {
    this.#relay.answerPings();
    await this.#settle();
    this.page.tick(tick);
    await this.#settle();
  }

  async #await(done: () => boolean): Promise<void> {
    for (let waited = 0; !done(); waited += tick) {
      if (waited >= patience) this.#fail("it did not come");
      await this.#tick();
    }
  }

  async #expect(want: string, next: () => string | undefined): Promise<void> {
    let got: string | undefined;
    await this.#await(() => (got = next()) !== undefined);
    if (got !== want) this.#fail(`got ${got ?? ""}`);
  }

  #fail(why: string): never {
    const waiting = this.#relay.frames.map(({ name, body }) => `${name} ${body.toString("hex", 0, 40)}`);
    assert.fail(`${this.#line}: ${why.slice(0, 80)}; the frames waiting are [${waiting.join()}]`);
  }
}

for (const name of scenarios.keys()) {
  test(name, async (t) => {
    const runner = new Runner(new Page(t));
    await runner.run(name);
    await runner.step(["quiet", "20"]);
  });
}
