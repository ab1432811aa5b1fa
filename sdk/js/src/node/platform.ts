import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import WebSocket from "ws";
import { abortable, Deferred, ignore } from "../async.js";
import { CulvertError } from "../error.js";
import type { Pins, Platform, Request } from "../platform.js";
import type { Dial, Transport } from "../transport/transport.js";
import { agentFor } from "./agent.js";

/** Leaves room for the most tickets with the longest names. */
const maxReplySize = 32 << 20;
/** Several times the most that a relay writes at once. */
const maxMessageSize = 8 << 20;

const dial: Dial = async (url, certificates, signal) => {
  const socket = new WebSocket(url, { agent: agentFor(url, { certificates }), perMessageDeflate: false, maxPayload: maxMessageSize });
  const closed = new Deferred<string>();
  const transport: Transport = {
    name: "websocket",
    closed: closed.promise,
    onBytes: ignore,
    onDatagram: ignore,
    onDrop: ignore,
    write: (bytes) => socket.send(bytes, ignore),
    sendDatagram: () => "unfit",
    pollDrops: ignore,
    close: () => socket.terminate(), // a farewell would wait for a relay that may be gone
  };
  socket.on("error", (error) => closed.resolve(error.message)).on("close", () => closed.resolve("the WebSocket closed"));
  // A Buffer's slice shares its memory, where the SDK expects a copy.
  socket.on("message", (data: Buffer, binary) => (binary ? transport.onBytes(new Uint8Array(data)) : transport.close()));
  try {
    await abortable(once(socket, "open"), signal);
  } catch (error) {
    socket.terminate();
    throw error;
  }
  return transport;
};

async function fetchPinned(url: string, call: Request, pins: Pins): Promise<Response> {
  const { method, headers = new Headers(), body, signal } = call;
  const request = (/^https:/i.test(url) ? https : http).request(url, { method, headers: Object.fromEntries(headers), signal, agent: agentFor(url, pins) });
  let reply: http.IncomingMessage;
  try {
    [reply] = (await abortable(once(request.on("error", ignore).end(body), "response"), signal)) as [http.IncomingMessage];
  } catch (error) {
    // Every route is safe to repeat, so a kept connection that proves dead costs nothing.
    if (request.reusedSocket && !signal.aborted) return fetchPinned(url, call, pins);
    const unvouched = /SELF_SIGNED|UNABLE_TO_VERIFY|ALTNAME/.test((error as NodeJS.ErrnoException).code ?? "");
    throw unvouched ? new CulvertError("pin_mismatch", `no authority vouches for ${new URL(url).host}: give the pin that the broker prints at its start, as Broker's pin or findRegion's brokerPin`) : error;
  }
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > maxReplySize) throw new Error(`the reply is over ${maxReplySize} bytes`);
    chunks.push(chunk);
  }
  return new Response(size > 0 ? Buffer.concat(chunks) : null, { status: reply.statusCode, headers: { "Retry-After": reply.headers["retry-after"] ?? "" } });
}

export const node: Platform = { checksPins: true, dials: { websocket: dial }, fetch: fetchPinned };
