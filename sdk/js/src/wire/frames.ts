// The frames of docs/pipe-protocol.md: those that a client writes, and those that it reads.
import { concat } from "../bytes.js";
import { type CulvertError, protocolError } from "../error.js";
import type { Bytes, Delivery, Permissions } from "../types.js";
import { FieldReader, FieldWriter, malformed } from "./fields.js";

export const version = 1;
export const canStream = 1;
export const canJoinParts = 2;
export const canCount = 16;

export const maxReliableSize = 1 << 20;
export const maxUnreliableSize = 256 << 10;
/** The largest message that goes whole, in one packet. */
export const maxPacketPayload = 1000;
export const maxDatagramSize = 1068;
export const maxPartSize = 16 << 10;
/** The credit that a reliable frame costs beyond its payload. */
export const partOverhead = 64;
const maxBodySize = 32 << 10;

const types = {
  hello: 0x01, welcome: 0x02, close: 0x03, ping: 0x04, pong: 0x05,
  join: 0x10, joined: 0x11, leave: 0x12, ended: 0x13, memberJoined: 0x14, memberLeft: 0x15,
  credit: 0x16, block: 0x17, refused: 0x18, permitted: 0x19,
  data: 0x20,
  streamOpen: 0x30, streamAccept: 0x31, streamData: 0x32, streamCredit: 0x33, streamEnd: 0x34, streamClose: 0x35,
} as const;

export const deliveries: readonly Delivery[] = ["reliable", "unreliable", "sequenced"];
const flagMore = 4;
const flagLarge = 8;
const flagCounted = 16;

export interface Data {
  type: "data";
  channel: number;
  delivery: Delivery;
  /** Set on every part but the last. */
  more: boolean;
  /** Set on the parts of an unreliable or sequenced message that travels in the ordered stream. */
  large: boolean;
  seq: number;
  /** Set on a counted message, in whose route each member is followed by how many messages were addressed to it. */
  broadcasts?: number;
  route: number[];
  payload: Bytes;
}

export interface StreamOpen {
  type: "streamOpen";
  channel: number;
  stream: number;
  member: number;
  label: string;
}

export type StreamFrame =
  | { type: "streamAccept" | "streamEnd"; stream: number }
  | { type: "streamData"; stream: number; payload: Bytes }
  | { type: "streamCredit"; stream: number; bytes: number }
  | { type: "streamClose"; stream: number; cause: CulvertError };

type EitherWay =
  | { type: "close"; cause: CulvertError }
  | { type: "ping"; id: number; padding?: number }
  | { type: "pong"; id: number; microseconds: number }
  | { type: "credit"; channel: number; bytes: number }
  | Data
  | StreamOpen
  | StreamFrame;

export interface Join {
  type: "join";
  channel: number;
  window: number;
  resuming: boolean;
  nonce: Bytes;
  token: string;
  /** For the token of a room. */
  signature?: string;
}

export type Outgoing =
  | EitherWay
  | Join
  | { type: "hello"; capabilities: number }
  | { type: "leave"; channel: number }
  | { type: "block"; channel: number; blocked: boolean; player: string };

export type Incoming =
  | EitherWay
  | { type: "welcome"; version: number; capabilities: number }
  | { type: "joined"; channel: number; member: number; permissions: Permissions; window: number; renewal: string }
  | { type: "ended" | "refused"; channel: number; cause: CulvertError }
  | { type: "memberJoined"; channel: number; member: number; permissions: Permissions; player: string }
  | { type: "memberLeft"; channel: number; member: number; reason: string }
  | { type: "permitted"; channel: number; member: number; permissions: Permissions };

export type ChannelFrame = Extract<Incoming, { channel: number }>;

export function encode(frame: Outgoing): Bytes {
  return writeBody(new FieldWriter(), frame).frame(types[frame.type]);
}

function writeBody(body: FieldWriter, frame: Outgoing): FieldWriter {
  switch (frame.type) {
    case "hello":
      return body.uint(version, version, frame.capabilities);
    case "close":
      return body.cause(frame.cause);
    case "ping":
      return body.uint(frame.id).raw(new Uint8Array(frame.padding ?? 0));
    case "pong":
      return body.uint(frame.id, frame.microseconds);
    case "join":
      body.uint(frame.channel, frame.window, Number(frame.resuming)).raw(frame.nonce).counted(frame.token);
      return frame.signature ? body.counted(frame.signature) : body;
    case "leave":
      return body.uint(frame.channel);
    case "credit":
      return body.uint(frame.channel, frame.bytes);
    case "block":
      return body.uint(frame.channel, Number(frame.blocked)).counted(frame.player);
    case "data": {
      const flags = deliveries.indexOf(frame.delivery) | (frame.more ? flagMore : 0) | (frame.large ? flagLarge : 0);
      if (frame.broadcasts === undefined) body.uint(frame.channel, flags, frame.seq);
      else body.uint(frame.channel, flags | flagCounted, frame.seq, frame.broadcasts);
      return body.counted(new FieldWriter().uint(...frame.route).bytes()).raw(frame.payload);
    }
    case "streamOpen":
      return body.uint(frame.channel, frame.stream, frame.member).counted(frame.label);
    case "streamAccept":
    case "streamEnd":
      return body.uint(frame.stream);
    case "streamData":
      return body.uint(frame.stream).raw(frame.payload);
    case "streamCredit":
      return body.uint(frame.stream, frame.bytes);
    case "streamClose":
      return body.uint(frame.stream).cause(frame.cause);
  }
}

/** Returns undefined for a type that this version does not know. */
function readBody(type: number, body: FieldReader): Incoming | undefined {
  switch (type) {
    case types.welcome:
      return { type: "welcome", version: body.uint(), capabilities: body.uint() };
    case types.close:
      return { type: "close", cause: body.cause() };
    case types.ping:
      return { type: "ping", id: body.uint() };
    case types.pong:
      return { type: "pong", id: body.uint(), microseconds: body.uint() };
    case types.joined:
      return {
        type: "joined", channel: body.uint(), member: body.uint(), permissions: body.permissions(),
        window: body.uint(), renewal: body.string(),
      };
    case types.ended:
      return { type: "ended", channel: body.uint(), cause: body.cause() };
    case types.refused:
      return { type: "refused", channel: body.uint(), cause: body.cause() };
    case types.memberJoined:
      return { type: "memberJoined", channel: body.uint(), member: body.uint(), permissions: body.permissions(), player: body.string() };
    case types.memberLeft:
      return { type: "memberLeft", channel: body.uint(), member: body.uint(), reason: body.reason() };
    case types.permitted:
      return { type: "permitted", channel: body.uint(), member: body.uint(), permissions: body.permissions() };
    case types.credit:
      return { type: "credit", channel: body.uint(), bytes: body.uint() };
    case types.data:
      return readData(body);
    case types.streamOpen:
      return { type: "streamOpen", channel: body.uint(), stream: body.uint(), member: body.uint(), label: body.string() };
    case types.streamAccept:
      return { type: "streamAccept", stream: body.uint() };
    case types.streamData:
      return { type: "streamData", stream: body.uint(), payload: readPayload(body) };
    case types.streamCredit:
      return { type: "streamCredit", stream: body.uint(), bytes: body.uint() };
    case types.streamEnd:
      return { type: "streamEnd", stream: body.uint() };
    case types.streamClose:
      return { type: "streamClose", stream: body.uint(), cause: body.cause() };
    case types.hello:
    case types.join:
    case types.leave:
    case types.block:
      throw protocolError(`a relay may not send frame ${type}`);
    default:
      return undefined;
  }
}

const dataFlags = [0, 4, 1, 2, 9, 10, 13, 14];

function readData(body: FieldReader): Data {
  const [channel, flags, seq, members] = [body.uint(), body.uint(), body.uint(), new FieldReader(body.counted())];
  const delivery = deliveries[flags & 3];
  if (!delivery || !dataFlags.includes(flags)) throw malformed();
  const route: number[] = [];
  while (!members.done) route.push(members.uint());
  const [more, large] = [(flags & flagMore) !== 0, (flags & flagLarge) !== 0];
  return { type: "data", channel, delivery, more, large, seq, route, payload: readPayload(body) };
}

function readPayload(body: FieldReader): Bytes {
  const payload = body.rest();
  if (payload.length > maxPartSize) throw malformed();
  return payload;
}

/** Cuts an ordered stream, or one datagram, into frames. Their payloads are borrowed from the chunks. */
export class FrameReader {
  #unread: Bytes = new Uint8Array();

  get midFrame(): boolean {
    return this.#unread.length > 0;
  }

  *read(chunk: Bytes): Generator<Incoming> {
    this.#unread = this.midFrame ? concat([this.#unread, chunk]) : chunk;
    for (let extent = measure(this.#unread); extent; extent = measure(this.#unread)) {
      const bytes = this.#unread;
      this.#unread = bytes.subarray(extent.end);
      const frame = readBody(bytes[0] ?? 0, new FieldReader(bytes.subarray(extent.body, extent.end)));
      if (frame) yield frame;
    }
  }
}

/** Finds the body of the first frame, unless the bytes end before it does. */
function measure(bytes: Bytes): { body: number; end: number } | undefined {
  const lastOfLength = bytes.subarray(1, 4).findIndex((byte) => byte < 0x80);
  if (lastOfLength < 0 && bytes.length < 4) return undefined;
  const length = lastOfLength < 0 ? Infinity : new FieldReader(bytes.subarray(1)).uint();
  if (length > maxBodySize) throw protocolError(`a frame is over the limit of ${maxBodySize} bytes`);
  const body = 2 + lastOfLength;
  return body + length <= bytes.length ? { body, end: body + length } : undefined;
}
