// Rooms are not encrypted, so a page announces a public key as it enters one, and signs what could let someone into
// the room's pipes. docs/room-protocol.md has the formats.
import { toHex } from "./bytes.js";
import { CulvertError } from "./error.js";
import type { Bytes, Ticket } from "./types.js";

/** The `app` of a room's tickets. */
export const roomApp = ":rooms";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

// The page has one key, so that a room and a pipe client need no introduction.
let keys: Promise<CryptoKeyPair> | undefined;
let requests = 0;

const keyPair = () => (keys ??= crypto.subtle.generateKey(algorithm, false, ["sign"]));
const canSign = () => typeof crypto.subtle !== "undefined";

/** It is empty on a page that cannot sign, so that nobody at all can spend that page's tickets. */
export async function publicKey(): Promise<Bytes> {
  return canSign() ? new Uint8Array(await crypto.subtle.exportKey("spki", (await keyPair()).publicKey)) : new Uint8Array();
}

async function sign(...lines: (string | number)[]): Promise<string> {
  if (!canSign()) throw new CulvertError("not_permitted", "a room's pipes need a page served over https or from localhost");
  const text = new TextEncoder().encode(lines.join("\n"));
  return toHex(new Uint8Array(await crypto.subtle.sign(algorithm, (await keyPair()).privateKey, text)));
}

/**
 * Lets another page or worker spend a room's ticket that was made for this one, which `join` does not need. Whoever
 * reads the result can spend it, so never send it through a room.
 */
export async function signTicket(ticket: Ticket): Promise<Ticket> {
  return { ...ticket, signature: await sign("culvert join", ticket.token) };
}

/** Returns the header that goes beside the host token. */
export async function signRequest(hostToken: string, player: string, pipe: string, body: unknown): Promise<Record<string, string>> {
  const counter = ++requests;
  return { "Culvert-Signature": `${counter} ${await sign("culvert request", hostToken, counter, player, pipe, JSON.stringify(body))}` };
}
