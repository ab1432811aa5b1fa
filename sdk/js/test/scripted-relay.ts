// The relay that a scenario plays. It has its own copy of the wire format, so that a mistake in the SDK's cannot cancel out.
import assert from "node:assert/strict";
import { Socket } from "./relay.js";

const types: Record<string, number> = {
  Hello: 0x01, Welcome: 0x02, Close: 0x03, Ping: 0x04, Pong: 0x05,
  Join: 0x10, Joined: 0x11, Leave: 0x12, Ended: 0x13, MemberJoined: 0x14, MemberLeft: 0x15,
  Credit: 0x16, Block: 0x17, Refused: 0x18, Permitted: 0x19,
  MemberAway: 0x1a, Ack: 0x1b, Moving: 0x1c, Hearing: 0x1d, Data: 0x20,
  StreamOpen: 0x30, StreamAccept: 0x31, StreamData: 0x32, StreamCredit: 0x33, StreamEnd: 0x34, StreamClose: 0x35, SharedData: 0x36,
};
const [moreFlag, countedFlag, levelFlag, deliveryBits, maxPart, partOverhead, nonceSize] = [4, 16, 64, 3, 16384, 64, 16];

const uint = (n: number): number[] => (n < 128 ? [n] : [128 + (n % 128), ...uint(Math.floor(n / 128))]);
const counted = (data: Buffer): Buffer => Buffer.concat([Buffer.from(uint(data.length)), data]);
const startsWith = (data: Buffer, prefix: Buffer): boolean => data.subarray(0, prefix.length).equals(prefix);

function cutUint(data: Buffer): [number, Buffer] {
  const size = data.findIndex((byte) => byte < 128) + 1;
  return [data.subarray(0, size).reduceRight((value, byte) => value * 128 + (byte % 128), 0), data.subarray(size)];
}

function encodeField(field: string): Buffer {
  if (/^\d+$/.test(field)) return Buffer.from(uint(Number(field)));
  if (field.startsWith('"')) return counted(Buffer.from(field.slice(1, -1)));
  if (field.startsWith("[")) return counted(Buffer.concat(field.slice(1, -1).split(",").map(encodeField)));
  return Buffer.from(field);
}

class Connection {
  readonly totals: Record<string, number> = {};
  readonly ended: number[] = [];
  silent = false;
  unansweredPing = 0;

  constructor(readonly socket: Socket) {}

  say([name = "", ...fields]: string[]): void {
    if (name === "Ended") this.ended.push(Number(fields[0]));
    const frame = Buffer.concat([Buffer.of(types[name] ?? Number(name)), counted(Buffer.concat(fields.map(encodeField)))]);
    this.socket.onmessage?.({ data: new Uint8Array(frame).buffer });
  }
}

export class ScriptedRelay {
  /** The client's frames that wait for a step to take them. */
  readonly frames: { name: string; body: Buffer }[] = [];
  readonly connections: Connection[] = [];
  /** The newest connection, until a step chooses another. */
  current = new Connection(new Socket());
  #nonce: Buffer = Buffer.alloc(0);

  answerPings(): void {
    for (const connection of this.connections) {
      if (connection.unansweredPing === 0 || connection.silent) continue;
      connection.say(["Pong", `${connection.unansweredPing}`, `${performance.now() * 1000}`]);
      connection.unansweredPing = 0;
    }
  }

  /** Sorts what the client has written. */
  receive(sockets: Socket[]): void {
    for (const socket of sockets.slice(this.connections.length)) this.connections.push((this.current = new Connection(socket)));
    const { socket } = this.current;
    for (let written: Buffer = Buffer.from(socket.written, "hex"); written.length > 0; ) {
      const [size, rest] = cutUint(written.subarray(1));
      this.#sort(Object.keys(types).find((name) => types[name] === written[0]) ?? "unknown", rest.subarray(0, size));
      written = rest.subarray(size);
    }
    socket.written = "";
  }

  #sort(name: string, body: Buffer): void {
    const [first, rest] = cutUint(body);
    const hidden =
      name === "Pong" ||
      (name === "Leave" && (this.current.silent || this.current.ended.includes(first))) ||
      (name === "StreamClose" && this.current.ended.length > 0) ||
      (name === "Close" && startsWith(body, encodeField('"left"')));
    if (name === "Ping") this.current.unansweredPing = first;
    else if (name === "Ack") this.current.totals[name] = cutUint(rest)[0];
    else if (name.endsWith("Credit")) this.#count(name, cutUint(rest)[0]);
    else if (name.endsWith("Data")) this.#addPart(name, body);
    else if (!hidden) this.frames.push({ name, body });
  }

  #count(name: string, bytes: number): void {
    this.current.totals[name] = (this.current.totals[name] ?? 0) + bytes;
  }

  /** Joins a payload to the frame before, if it continues that. Channels and streams here take one byte. */
  #addPart(name: string, body: Buffer): void {
    const [isData, flags] = [name === "Data", body[1] ?? 0];
    let payload = body.subarray(1);
    if (isData) {
      [, payload] = cutUint(body.subarray(2));
      if (flags & countedFlag) [, payload] = cutUint(payload);
      if (flags & levelFlag) [, payload] = cutUint(payload);
      const [route, rest] = cutUint(payload);
      payload = rest.subarray(route);
    }
    assert.ok(payload.length <= maxPart, `a part has ${payload.length} bytes`);
    if (!isData || (flags & deliveryBits) === 0) this.#count(name, payload.length + partOverhead);
    const last = this.frames.at(-1);
    if (last?.name !== name || last.body[0] !== body[0] || (isData && last.body[1] !== (flags | moreFlag))) {
      this.frames.push({ name, body });
      return;
    }
    last.body = Buffer.concat([last.body, payload]);
    if (isData) last.body[1] = flags;
  }

  /** Removes the next frame if it is the one described. */
  take([name, ...fields]: string[]): boolean {
    const [frame] = this.frames;
    if (!frame || frame.name !== name) return false;
    let rest = frame.body;
    for (const field of fields) {
      const isNonce = field.endsWith("-nonce");
      const want = field === "..." ? rest : isNonce ? rest.subarray(0, nonceSize) : encodeField(field);
      if (!startsWith(rest, want) || (isNonce && field !== "any-nonce" && want.equals(this.#nonce) !== (field === "same-nonce"))) return false;
      rest = rest.subarray(want.length);
    }
    if (rest.length > 0) return false;
    if (name === "Join") this.#nonce = cutUint(frame.body.subarray(1))[1].subarray(1, 1 + nonceSize);
    this.frames.shift();
    return true;
  }
}
