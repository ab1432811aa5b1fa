// Rooms of the Blitz protocol, shared with players on LiteNetLib.

import { abortable } from "../async.js";
import { fetchJSON } from "../broker.js";
import { CulvertError } from "../error.js";
import { publicKey, signTicket } from "../roomkey.js";
import type { Abortable } from "../types.js";
import type { Request } from "./codec.js";
import { Room } from "./room.js";
import { Session, type JoinOptions, type RelayOptions } from "./session.js";

export { CulvertError, signTicket };
export type { RoomEvent } from "./events.js";
export { maxPayload, type RoomMember, type RoomSendOptions } from "./room.js";
export type { JoinOptions, RelayOptions, Room };

export interface HostOptions extends RelayOptions {
  /** From 1 to 65,535, not counting the host. */
  maximumClients: number;
}

/** Makes a room, which ends when its host leaves. */
export async function hostRoom(options: HostOptions): Promise<Room> {
  const { maximumClients } = options;
  if (maximumClients !== (maximumClients & 0xffff) || maximumClients === 0) {
    throw new RangeError(`a room holds 1 to 65535 clients, not ${maximumClients}`);
  }
  return enter(options, { type: "HostRegister", maximumClients });
}

/** Enters the room with this code, in any case. The first into a vacant persistent room is its host, and `promoted`. */
export async function joinRoom(code: string, options: JoinOptions): Promise<Room> {
  return enter(options, { type: "ClientJoin", roomCode: checkCode(code) });
}

/** Asks a broker which relay holds a code, and returns the `url` to join at. */
export async function findRoom(broker: string, code: string, { signal }: Abortable = {}): Promise<string> {
  const { relay } = await fetchJSON<{ relay: { webUrl?: string } }>(broker, `/v1/rooms/${checkCode(code)}`, { signal });
  if (!relay.webUrl) throw new CulvertError("unreachable", "the room's relay lets no browsers in: give it --web-port");
  return relay.webUrl;
}

function checkCode(code: string): string {
  if (/^[A-HJ-NP-Z2-9]{8}$/i.test(code)) return code;
  throw new CulvertError("unknown_room", "a room code is 8 letters and digits, with no I, O, 0 or 1");
}

async function enter(options: JoinOptions, request: Request): Promise<Room> {
  const playerKey = await publicKey();
  options.signal?.throwIfAborted();
  const session = new Session(options, playerKey, request);
  try {
    await abortable(session.entered.promise, options.signal);
  } catch (error) {
    session.end(new CulvertError("left"));
    throw error;
  }
  return new Room(session);
}
