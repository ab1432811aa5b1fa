// A relay that a test plays by hand, behind a stand-in for the browser's WebSocket.
import type { TestContext } from "node:test";
import { fromHex, toHex } from "../src/bytes.js";
import { Client, type ClientOptions, type Pipe, type Ticket } from "../src/index.js";
import type { Bytes } from "../src/types.js";
import { type Data, encode } from "../src/wire/frames.js";

export const ticket: Ticket = {
  pipe: "voice", player: "alice", token: "a.b.c", broker: "https://broker.test",
  relay: { run: "first", endpoints: [{ transport: "websocket", url: "wss://relay.test" }] },
};

/** Welcome; member 1 is "b"; and joined on channel 1 as member 2, with the secret "xyz". */
const admission = "02020113 14050101030162 110a010203808010 0378797a";

export class Socket {
  static readonly OPEN = 1;
  readyState = Socket.OPEN;
  /** All that the client has written, in hex. */
  written = "";
  onopen?: () => void;
  onclose?: () => void;
  onmessage?: (event: { data: ArrayBuffer }) => void;

  send(bytes: Bytes): void {
    this.written += toHex(bytes);
  }

  close(): void {
    this.readyState = 3;
    this.onclose?.();
  }

  say(frames: string | Partial<Data>): void {
    const fields = { type: "data", channel: 1, delivery: "unreliable", more: false, large: false, seq: 0 } as const;
    const bytes = typeof frames === "string" ? fromHex(frames.replaceAll(" ", "")) : encode({ ...fields, route: [1], payload: new Uint8Array(), ...frames });
    this.onmessage?.({ data: bytes.buffer });
  }
}

/** A page with a fake clock and no network. */
export class Page {
  readonly sockets: Socket[] = [];
  readonly #t: TestContext;
  #now = 0;

  constructor(t: TestContext) {
    this.#t = t;
    t.mock.timers.enable({ apis: ["setTimeout", "setInterval"] });
    t.mock.method(performance, "now", () => this.#now);
    const dial = (): Socket => {
      const socket = new Socket();
      this.sockets.push(socket);
      queueMicrotask(() => socket.onopen?.());
      return socket;
    };
    Object.assign(globalThis, { WebSocket: new Proxy(Socket, { construct: dial }) });
    this.answerRenewals(() => Promise.reject(new TypeError("the network is down")));
  }

  answerRenewals(answer: () => Promise<Response>): void {
    globalThis.fetch = answer;
  }

  tick(milliseconds: number): void {
    this.#now += milliseconds;
    this.#t.mock.timers.tick(milliseconds);
  }

  async pass(milliseconds: number): Promise<void> {
    for (const end = this.#now + milliseconds; this.#now <= end; this.#now += 50) {
      await new Promise(setImmediate);
      this.#t.mock.timers.tick(50);
    }
  }

  async admit(): Promise<Socket> {
    await this.pass(0);
    const socket = this.sockets.at(-1) ?? new Socket();
    socket.say(admission);
    return socket;
  }

  async join(options?: ClientOptions): Promise<[Pipe, Socket]> {
    const joining = new Client(options).join(ticket);
    const socket = await this.admit();
    const pipe = await joining;
    pipe.poll();
    return [pipe, socket];
  }
}

/** Takes the events that are waiting, in short. */
export function taken(pipe: Pipe): string[] {
  const events: string[] = [];
  for (let event = pipe.poll(); event; event = pipe.poll()) {
    if (event.type === "message") events.push(`${event.from} ${event.seq}${event.missed ? ` missed ${event.missed}` : ""}`);
    else events.push("error" in event ? `${event.type} ${event.error.reason}` : event.type);
  }
  return events;
}
