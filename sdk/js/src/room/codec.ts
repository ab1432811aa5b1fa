// The messages of the Blitz room protocol, as docs/room-protocol.md lays them out. Nothing here judges a value.

import type { Bytes } from "../types.js";

/** What a host or a client sends. */
export type Request =
  | { type: "HostRegister"; maximumClients: number }
  | { type: "ClientJoin"; roomCode: string }
  | { type: "Kick"; clientId: number }
  | { type: "PlayerKey"; key: Uint8Array }
  | { type: "HostClaim" | "HostPromotionAck"; roomCode: string; claimToken: string }
  | { type: "HostData"; clientId: number; gameChannel: number; payload: Uint8Array }
  | { type: "ClientData"; gameChannel: number; payload: Uint8Array };

/** What a relay sends. */
export type Notice =
  | { type: "Connected" | "Disconnected"; clientId: number }
  | { type: "RoomCreated"; roomCode: string; hostToken: string }
  | { type: "JoinSuccess" | "HostUnavailable" | "HostAvailable" }
  | { type: "Error"; code: number }
  | { type: "HostPromoted"; roomCode: string; maximumClients: number; claimToken: string }
  | { type: "HostData"; clientId: number; gameChannel: number; payload: Bytes }
  | { type: "ClientData"; gameChannel: number; payload: Bytes };

const types = {
  HostRegister: 0x01,
  ClientJoin: 0x02,
  Connected: 0x03,
  Disconnected: 0x04,
  HostData: 0x05,
  ClientData: 0x05,
  Kick: 0x06,
  RoomCreated: 0x07,
  JoinSuccess: 0x08,
  Error: 0x09,
  HostClaim: 0x0a,
  HostPromoted: 0x0b,
  HostUnavailable: 0x0c,
  HostAvailable: 0x0d,
  HostPromotionAck: 0x0e,
  PlayerKey: 0x40,
};

const encoder = new TextEncoder();
const decoder = new TextDecoder();

const u16 = (n: number) => [n & 0xff, (n >> 8) & 0xff];
const i32 = (n: number) => [...u16(n), ...u16(n >> 16)];

/** All of a message's lengths come before its strings. */
function strings(...texts: string[]): ArrayLike<number>[] {
  const encoded = texts.map((text) => encoder.encode(text));
  return [...encoded.map((bytes) => u16(bytes.length)), ...encoded];
}

function fields(request: Request): ArrayLike<number>[] {
  switch (request.type) {
    case "HostRegister":
      return [u16(request.maximumClients)];
    case "ClientJoin":
      return strings(request.roomCode);
    case "PlayerKey":
      return [request.key];
    case "Kick":
      return [i32(request.clientId)];
    case "HostClaim":
    case "HostPromotionAck":
      return strings(request.roomCode, request.claimToken);
    case "HostData":
      return [i32(request.clientId), [request.gameChannel], request.payload];
    case "ClientData":
      return [[request.gameChannel], request.payload];
  }
}

export function encode(request: Request): Bytes {
  const parts = [[types[request.type]], ...fields(request)];
  const message = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    message.set(part, at);
    at += part.length;
  }
  return message;
}

/** Returns undefined for what is malformed or unknown. Only the receiver's role tells the two forms of Data apart. */
export function decode(message: ArrayBuffer, asHost: boolean): Notice | undefined {
  try {
    return read(message, asHost);
  } catch (error) {
    if (error instanceof RangeError) return undefined; // it is cut short
    throw error;
  }
}

function read(message: ArrayBuffer, asHost: boolean): Notice | undefined {
  const view = new DataView(message);
  const text = (at: number, length: number) => decoder.decode(new Uint8Array(message, at, length));
  const codeAndToken = (at: number) =>
    [text(at, view.getUint8(1)), text(at + view.getUint8(1), view.getUint16(at - 2, true))] as const;
  const bare = (notice: Notice) => (message.byteLength === 1 ? notice : undefined);

  switch (view.getUint8(0)) {
    case types.Connected:
      return { type: "Connected", clientId: view.getInt32(1, true) };
    case types.Disconnected:
      return { type: "Disconnected", clientId: view.getInt32(1, true) };
    case types.HostData:
      if (!asHost) return { type: "ClientData", gameChannel: view.getUint8(1), payload: new Uint8Array(message, 2) };
      return {
        type: "HostData",
        clientId: view.getInt32(1, true),
        gameChannel: view.getUint8(5),
        payload: new Uint8Array(message, 6),
      };
    case types.RoomCreated: {
      const [roomCode, hostToken] = codeAndToken(4);
      return { type: "RoomCreated", roomCode, hostToken };
    }
    case types.HostPromoted: {
      const [roomCode, claimToken] = codeAndToken(6);
      return { type: "HostPromoted", roomCode, maximumClients: view.getUint16(2, true), claimToken };
    }
    case types.Error:
      return { type: "Error", code: view.getUint8(1) };
    case types.JoinSuccess:
      return bare({ type: "JoinSuccess" });
    case types.HostUnavailable:
      return bare({ type: "HostUnavailable" });
    case types.HostAvailable:
      return bare({ type: "HostAvailable" });
    default:
      return undefined;
  }
}
