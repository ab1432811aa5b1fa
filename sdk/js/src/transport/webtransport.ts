import { abortable, ignore } from "../async.js";
import { fromHex } from "../bytes.js";
import { messageOf } from "../error.js";
import type { Bytes } from "../types.js";
import type { Dial, Transport } from "./transport.js";

// By default a browser keeps one datagram, and drops the rest of a burst that comes while the page is busy.
const bufferedDatagrams = 1024;
const datagramLifetime = 100;

export const dialWebTransport: Dial = async (url, certificateHashes, signal) => {
  if (typeof WebTransport === "undefined") throw new Error("this browser or page has no WebTransport");
  const pins = certificateHashes.map((hash) => ({ algorithm: "sha-256", value: fromHex(hash) }));
  const session = new WebTransport(url, pins.length > 0 ? { serverCertificateHashes: pins } : {});
  const ended = session.closed.then(() => "the session closed", messageOf);
  try {
    await abortable(session.ready, signal);
    return carry(session, await abortable(session.createBidirectionalStream(), signal), ended);
  } catch (error) {
    session.close();
    throw error;
  }
};

function carry(session: WebTransport, stream: WebTransportBidirectionalStream, ended: Promise<string>): Transport {
  const writer = stream.writable.getWriter();
  // The standard has renamed these, and browsers have one spelling or the other.
  const datagrams = Object.assign(session.datagrams as typeof session.datagrams & { createWritable?: () => WritableStream }, {
    incomingHighWaterMark: bufferedDatagrams,
    incomingMaxBufferedDatagrams: bufferedDatagrams,
    outgoingHighWaterMark: bufferedDatagrams,
    outgoingMaxBufferedDatagrams: bufferedDatagrams,
    outgoingMaxAge: datagramLifetime,
  });
  const datagramWriter = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
  const streamEnded = pump(stream.readable, (chunk) => transport.onBytes(chunk)).then(() => "the relay hung up", messageOf);
  pump(datagrams.readable, (datagram) => transport.onDatagram(datagram)).catch(ignore);
  const transport: Transport = {
    name: "webtransport",
    closed: Promise.race([streamEnded, ended]),
    onBytes: ignore,
    onDatagram: ignore,
    write: (bytes) => void writer.write(bytes).catch(ignore),
    sendDatagram(bytes) {
      if (bytes.length > datagrams.maxDatagramSize) return false; // it would vanish without an error
      datagramWriter.write(bytes).catch(ignore);
      return true;
    },
    close: () => session.close(),
  };
  return transport;
}

async function pump(from: ReadableStream, take: (bytes: Bytes) => void): Promise<void> {
  const reader = (from as ReadableStream<Bytes>).getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) take(next.value);
}
