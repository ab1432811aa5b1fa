import { CulvertError } from "../error.js";

type Explanation = readonly [reason: string, detail: string, temporary?: boolean];

const refusals = new Map<number, Explanation>([
  [1, ["unknown_room", "no room on this relay has that code"]],
  [2, ["room_full", "the room is full", true]],
  [4, ["invalid_host_claim", "the claim to be host came too late"]],
  [5, ["room_closed", "the room was deleted"]],
  [7, ["host_removed", "the operator removed the host"]],
  [255, ["refused", "the relay makes no rooms for now: it is draining, or has its fill", true]],
]);

/** Explains the code of an Error message. */
export function refusal(code: number): CulvertError {
  const [reason, detail, temporary] = refusals.get(code) ?? ["refused", `the relay answered with error ${code}`];
  return new CulvertError(reason, detail, { remote: true, temporary });
}

const closes = new Map<string, Explanation>([
  ["wrong_key", ["wrong_key", "the connection key is not the relay's BLITZ_RELAY_CONNECTION_KEY"]],
  ["no_key", ["timeout", "the connection key did not reach the relay in time", true]],
  ["server_full", ["server_full", "the relay has all the connections that it takes", true]],
  ["closed", ["connection_lost", "the relay closed the connection, as it does when a client falls far behind", true]],
  ["too_large", ["too_large", "a message was over the relay's --room-max-message-size"]],
  ["shutdown", ["shutdown", "the relay is stopping", true]],
]);

/** Explains a close frame's text, which is empty if the connection broke without one. */
export function closure(text: string): CulvertError {
  if (text === "") return new CulvertError("connection_lost", "the connection to the relay broke", { temporary: true });
  const [reason, detail, temporary] = closes.get(text) ?? [text, "the relay closed the connection", true];
  return new CulvertError(reason, detail, { remote: true, temporary });
}

export function unreachable(url: string): CulvertError {
  const cure = "check that the relay has --web-port on and, for wss://, a certificate that the browser trusts";
  return new CulvertError("unreachable", `no WebSocket opened at ${url}: ${cure}`, { temporary: true });
}
