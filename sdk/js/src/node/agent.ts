import { createHash } from "node:crypto";
import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import tls from "node:tls";
import { CulvertError } from "../error.js";
import type { Pins } from "../platform.js";

/** Under the broker's, so that a request is not sent on a connection that it is closing. */
const keeping = { keepAlive: true, timeout: 45_000, maxFreeSockets: 16 };
const handshakeTimeout = 10_000;
/** Relays' certificates change, so the oldest agent makes way. */
const maxAgents = 64;

const sha256 = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex");

/** Takes a pin as openssl prints it too. */
export function normalPin(pin: string): string {
  const hex = pin.trim().replaceAll(":", "").toLowerCase();
  if (!/^[0-9a-f]{64}$/.test(hex)) throw new TypeError("a pin is 64 hex digits: copy all of it");
  return hex;
}

/** Hands a connection over only once its pin is checked, so that no secret is written before. */
class PinnedAgent extends https.Agent {
  constructor(private readonly check: (socket: tls.TLSSocket) => CulvertError | undefined) {
    super(keeping);
  }

  override createConnection(options: https.RequestOptions, done?: (error: Error | null, socket: Duplex) => void): undefined {
    const socket = tls.connect({ ...(options as tls.ConnectionOptions), path: undefined, rejectUnauthorized: false });
    const timer = setTimeout(() => socket.destroy(new Error("the handshake timed out")), handshakeTimeout);
    const finish = (error?: Error): void => {
      clearTimeout(timer);
      socket.off("error", finish);
      if (error) socket.destroy();
      done?.(error ?? null, socket);
    };
    socket.once("error", finish).once("secureConnect", () => finish(this.check(socket)));
  }
}

function pinnedAgent({ key, certificates = [] }: Pins): https.Agent {
  const pins = (key ? [key] : certificates).map(normalPin);
  const cure = key
    ? "the broker's key is not the pinned one: use the pin that the broker prints at its start, and check its URL"
    : "the relay's certificate is not the pinned one: get a fresh ticket, and check that the relay's --public-host leads to that relay";
  return new PinnedAgent((socket) => {
    const certificate = socket.getPeerX509Certificate();
    const pinned = key ? certificate?.publicKey.export({ type: "spki", format: "der" }) : certificate?.raw;
    return pinned && pins.includes(sha256(pinned)) ? undefined : new CulvertError("pin_mismatch", cure);
  });
}

const agents = new Map<string, http.Agent>();

/** A connection is reused only for the same pins. One that is idle does not keep the process alive. */
export function agentFor(url: string, pins: Pins): http.Agent {
  const secure = /^(https|wss):/i.test(url);
  const name = secure ? JSON.stringify([pins.key ?? "", pins.certificates ?? []]) : "plain";
  const pinned = Boolean(pins.key) || Boolean(pins.certificates?.length);
  const agent = agents.get(name) ?? (!secure ? new http.Agent(keeping) : pinned ? pinnedAgent(pins) : new https.Agent(keeping));
  agents.set(name, agent);
  const [oldest = ""] = agents.keys();
  if (agents.size > maxAgents) agents.delete(oldest);
  return agent;
}
