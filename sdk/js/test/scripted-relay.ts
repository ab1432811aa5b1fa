// The relay that a scenario plays. It has its own copy of the wire format, so that a mistake in the SDK's cannot cancel out.
import assert from "node:assert/strict";
import type { Socket } from "./relay.js";

const types: Record<string, number> = {
  Hello: 0x01, Welcome: 0x02, Close: 0x03, Ping: 0x04, Pong: 0x05,
  Join: 0x10, Joined: 0x11, Leave: 0x12, Ended: 0x13, MemberJoined: 0x14, MemberLeft: 0x15,
  Credit: 0x16, Block: 0x17, Refused: 0x18, Permitted: 0x19, Data: 0x20,
  StreamOpen: 0x30, StreamAccept: 0x31, StreamData: 0x32, StreamCredit: 0x33, StreamEnd: 0x34, StreamClose: 0x35,
};
const [moreFlag, countedFlag, deliveryBits, maxPart, partOverhead, nonceSize] = [4, 16, 3, 16384, 64, 16];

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

export class ScriptedRelay {
  /** The client's frames that wait for a step to take them. */
  readonly frames: { name: string; body: Buffer }[] = [];
  /** These are of the newest connection. */
  socket: Socket | undefined;
  totals: Record<string, number> = {};
  silent = false;
  #ended: number[] = [];
  #unansweredPing = 0;
  #nonce: Buffer = Buffer.alloc(0);

  say([name = "", ...fields]: string[]): void {
    if (name === "Ended") this.#ended.push(Number(fields[0]));
    const frame = Buffer.concat([Buffer.of(types[name] ?? Number(name)), counted(Buffer.concat(fields.map(encodeField)))]);
    this.socket?.onmessage?.({ data: new Uint8Array(frame).buffer });
  }

  answerPings(): void {
    if (this.#unansweredPing === 0 || this.silent) return;
    this.say(["Pong", `${this.#unansweredPing}`, `${performance.now() * 1000}`]);
    this.#unansweredPing = 0;
  }

  /** Sorts what the client has written. */
  receive(newest: Socket | undefined): void {
    if (!newest) return;
    if (newest !== this.socket) [this.socket, this.totals, this.silent, this.#ended, this.#unansweredPing] = [newest, {}, false, [], 0];
    for (let written: Buffer = Buffer.from(newest.written, "hex"); written.length > 0; ) {
      const [size, rest] = cutUint(written.subarray(1));
      this.#sort(Object.keys(types).find((name) => types[name] === written[0]) ?? "unknown", rest.subarray(0, size));
      written = rest.subarray(size);
    }
    newest.written = "";
  }

  #sort(name: string, body: Buffer): void {
    const [first, rest] = cutUint(body);
    const hidden =
      name === "Pong" ||
      (name === "Leave" && (this.silent || this.#ended.includes(first))) ||
      (name === "StreamClose" && this.#ended.length > 0) ||
      (name === "Close" && startsWith(body, encodeField('"left"')));
    if (name === "Ping") this.#unansweredPing = first;
    else if (name.endsWith("Credit")) this.#count(name, cutUint(rest)[0]);
    else if (name.endsWith("Data")) this.#addPart(name, body);
    else if (!hidden) this.frames.push({ name, body });
  }

  #count(name: string, bytes: number): void {
    this.totals[name] = (this.totals[name] ?? 0) + bytes;
  }

  /** Joins a payload to the frame before, if it continues that. Channels and streams here take one byte. */
  #addPart(name: string, body: Buffer): void {
    const [isData, flags] = [name === "Data", body[1] ?? 0];
    let payload = body.subarray(1);
    if (isData) {
      [, payload] = cutUint(body.subarray(2));
      if (flags & countedFlag) [, payload] = cutUint(payload);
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
      if (!startsWith(rest, want) || (isNonce && want.equals(this.#nonce) !== (field === "same-nonce"))) return false;
      rest = rest.subarray(want.length);
    }
    if (rest.length > 0) return false;
    if (name === "Join") this.#nonce = cutUint(frame.body.subarray(1))[1].subarray(1, 1 + nonceSize);
    this.frames.shift();
    return true;
  }
}
