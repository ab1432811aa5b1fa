// The frames of docs/pipe-protocol.md: those that a client writes, and those that it reads.
import { concat } from "../bytes.js";
import { type CulvertError, protocolError } from "../error.js";
import type { Bytes, Delivery, Permissions } from "../types.js";
import { FieldReader, FieldWriter, malformed } from "./fields.js";

export const version = 1;
export const canStream = 1;
export const canJoinParts = 2;
export const canCount = 16;
export const canResume = 32;
export const canHaveRoles = 64;
export const canShare = 128;

export const maxReliableSize = 1 << 20;
export const maxUnreliableSize = 256 << 10;
/** The largest message that goes whole, in one packet. */
export const maxPacketPayload = 1000;
export const maxDatagramSize = 1068;
export const maxPartSize = 16 << 10;
/** The credit that a reliable frame costs beyond its payload. */
export const partOverhead = 64;
export const costOf = (payload: Bytes): number => payload.length + partOverhead;
/** What a reliable message's number rises by. Broadcasts are even, and addressed messages odd. */
export const numberStep = 2;
/** The longest that a timer can be set for. */
const maxHold = 2 ** 31 - 1;
export const maxSharedStreams = 64;
export const maxLevel = 127;
export const maxBodySize = 32 << 10;

const types = {
  hello: 0x01, welcome: 0x02, close: 0x03, ping: 0x04, pong: 0x05,
  join: 0x10, joined: 0x11, leave: 0x12, ended: 0x13, memberJoined: 0x14, memberLeft: 0x15,
  credit: 0x16, block: 0x17, refused: 0x18, permitted: 0x19, memberAway: 0x1a, ack: 0x1b, moving: 0x1c, hearing: 0x1d,
  data: 0x20,
  streamOpen: 0x30, streamAccept: 0x31, streamData: 0x32, streamCredit: 0x33, streamEnd: 0x34, streamClose: 0x35, sharedData: 0x36,
} as const;

export const deliveries: readonly Delivery[] = ["reliable", "unreliable", "sequenced"];
const flagMore = 4;
const flagLarge = 8;
const flagCounted = 16;
const flagNotice = 32;
const flagLevel = 64;

export interface Data {
  type: "data";
  channel: number;
  delivery: Delivery;
  /** Set on every part but the last. */
  more: boolean;
  /** Set on the parts of an unreliable or sequenced message that travels in the ordered stream. */
  large: boolean;
  /** Set on a reliable message that is not the game's: a Sync if it has `broadcasts`, and otherwise news of a loss. */
  notice?: boolean;
  seq: number;
  /** Set on a counted message, in whose route each recipient is followed by its count, or its number for a reliable one. */
  broadcasts?: number;
  /** How loud an unreliable or sequenced message is, on the way to a relay. */
  level?: number;
  route: number[];
  payload: Bytes;
}

export interface HearingList {
  listener: string;
  speakers: readonly string[];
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
  | { type: "ack"; channel: number; received: number; delivered: number }
  | { type: "moving"; channel: number }
  | Data
  | StreamOpen
  | StreamFrame;

export interface Join {
  type: "join";
  channel: number;
  window: number;
  resuming: boolean;
  /** Says that the token is the renewal secret of a membership that the relay holds. */
  bySecret?: boolean;
  nonce: Bytes;
  token: string;
  /** For the token of a room. */
  signature?: string;
  /** The membership of the last Joined, how many messages came in it, and the number of the last reliable broadcast. */
  resumption?: { membership: number; received: number; broadcasts: number };
}

export interface Joined {
  type: "joined";
  channel: number;
  member: number;
  permissions: Permissions;
  window: number;
  renewal: string;
  /** The relay has `received` messages in the membership, and `offset` bytes of the next. A member may be away for `hold` ms. */
  resumption?: { membership: number; id: number; received: number; offset: number; hold: number };
  role?: { director: boolean; hidden: boolean; metadata: string };
}

export interface MemberJoined {
  type: "memberJoined";
  channel: number;
  member: number;
  permissions: Permissions;
  player: string;
  /** `theirs` and `yours` are the numbers of each one's last broadcast that the other is not owed. */
  resumption?: { id: number; grant: number; away: boolean; sync: boolean; noReplay: boolean; theirs: number; yours: number };
  metadata?: string;
}

export type Outgoing =
  | EitherWay
  | Join
  | { type: "hello"; capabilities: number }
  | { type: "sharedData"; streams: readonly number[]; payload: Bytes }
  | { type: "leave"; channel: number; away?: boolean }
  | { type: "hearing"; channel: number; lists: readonly HearingList[] }
  | { type: "block"; channel: number; blocked: boolean; player: string };

export type Incoming =
  | EitherWay
  | { type: "welcome"; version: number; capabilities: number }
  | Joined
  | { type: "ended" | "refused"; channel: number; cause: CulvertError }
  | MemberJoined
  | { type: "memberLeft" | "memberAway"; channel: number; member: number; reason: string }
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
    case "join": {
      const { signature = "", resumption } = frame;
      body.uint(frame.channel, frame.window, Number(frame.resuming) | (frame.bySecret ? 2 : 0)).raw(frame.nonce).counted(frame.token);
      if (resumption) return body.counted(signature).uint(resumption.membership, resumption.received, resumption.broadcasts);
      return signature ? body.counted(signature) : body;
    }
    case "leave":
      return frame.away ? body.uint(frame.channel, 1) : body.uint(frame.channel);
    case "ack":
      return body.uint(frame.channel, frame.received, frame.delivered);
    case "moving":
      return body.uint(frame.channel);
    case "credit":
      return body.uint(frame.channel, frame.bytes);
    case "block":
      return body.uint(frame.channel, Number(frame.blocked)).counted(frame.player);
    case "hearing":
      body.uint(frame.channel, frame.lists.length);
      for (const { listener, speakers } of frame.lists) {
        body.counted(listener).uint(speakers.length);
        for (const speaker of speakers) body.counted(speaker);
      }
      return body;
    case "data": {
      const kind = (frame.large ? flagLarge : 0) | (frame.notice ? flagNotice : 0) | (frame.level ? flagLevel : 0);
      const flags = deliveries.indexOf(frame.delivery) | (frame.more ? flagMore : 0) | kind;
      if (frame.broadcasts === undefined) body.uint(frame.channel, flags, frame.seq);
      else body.uint(frame.channel, flags | flagCounted, frame.seq, frame.broadcasts);
      if (frame.level) body.uint(frame.level);
      return body.counted(new FieldWriter().uint(...frame.route).bytes()).raw(frame.payload);
    }
    case "streamOpen":
      return body.uint(frame.channel, frame.stream, frame.member).counted(frame.label);
    case "streamAccept":
    case "streamEnd":
      return body.uint(frame.stream);
    case "streamData":
      return body.uint(frame.stream).raw(frame.payload);
    case "sharedData":
      return body.uint(frame.streams.length, ...frame.streams).raw(frame.payload);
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
      return readJoined(body);
    case types.ended:
      return { type: "ended", channel: body.uint(), cause: body.cause() };
    case types.refused:
      return { type: "refused", channel: body.uint(), cause: body.cause() };
    case types.memberJoined:
      return readMemberJoined(body);
    case types.memberAway:
      return { type: "memberAway", channel: body.uint(), member: body.uint(), reason: body.reason() };
    case types.ack:
      return { type: "ack", channel: body.uint(), received: body.uint(), delivered: body.uint() };
    case types.moving:
      return { type: "moving", channel: body.uint() };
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
    case types.hearing:
      throw protocolError(`a relay may not send frame ${type}`);
    default:
      return undefined;
  }
}

function readJoined(body: FieldReader): Joined {
  const joined: Joined = {
    type: "joined", channel: body.uint(), member: body.uint(), permissions: body.permissions(), window: body.uint(), renewal: body.string(),
  };
  const membership = body.done ? 0 : body.uint();
  if (membership !== 0) joined.resumption = { membership, id: body.uint(), received: body.uint(), offset: body.uint(), hold: Math.min(body.uint(), maxHold) };
  if (body.done) return joined;
  const flags = body.uint();
  return { ...joined, role: { director: (flags & 1) !== 0, hidden: (flags & 2) !== 0, metadata: body.string() } };
}

function readMemberJoined(body: FieldReader): MemberJoined {
  const joined: MemberJoined = {
    type: "memberJoined", channel: body.uint(), member: body.uint(), permissions: body.permissions(), player: body.string(),
  };
  const id = body.done ? 0 : body.uint();
  if (id !== 0) {
    const [grant, flags, theirs, yours] = [body.uint(), body.uint(), body.uint(), body.uint()];
    joined.resumption = { id, grant, away: (flags & 1) !== 0, sync: (flags & 2) !== 0, noReplay: (flags & 4) !== 0, theirs, yours };
  }
  return body.done ? joined : { ...joined, metadata: body.string() };
}

const dataFlags = [0, 4, 1, 2, 9, 10, 13, 14, 32, 48];

function readData(body: FieldReader): Data {
  const [channel, flags, seq] = [body.uint(), body.uint(), body.uint()];
  const sync = flags & flagCounted ? { broadcasts: body.uint() } : undefined;
  const members = new FieldReader(body.counted());
  const delivery = deliveries[flags & 3];
  if (!delivery || !dataFlags.includes(flags)) throw malformed();
  const route: number[] = [];
  while (!members.done) route.push(members.uint());
  const [more, large] = [(flags & flagMore) !== 0, (flags & flagLarge) !== 0];
  const data: Data = { type: "data", channel, delivery, more, large, seq, route, payload: readPayload(body) };
  return flags & flagNotice ? { ...data, ...sync, notice: true } : data;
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
