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
  let unwritten = 0;
  const transport: Transport = {
    name: "webtransport",
    closed: Promise.race([streamEnded, ended]),
    onBytes: ignore,
    onDatagram: ignore,
    onDrop: ignore,
    write: (bytes) => void writer.write(bytes).catch(ignore),
    sendDatagram(bytes) {
      if (bytes.length > datagrams.maxDatagramSize) return "unfit"; // it would vanish without an error
      if (unwritten >= bufferedDatagrams) return "full"; // the writer's own queue has no bound, and no lifetime
      unwritten++;
      void datagramWriter.write(bytes).catch(ignore).then(() => unwritten--);
      return "queued";
    },
    pollDrops: dropPoller(session, (reason, count) => transport.onDrop(reason, count)),
    close: () => session.close(),
  };
  return transport;
}

interface DatagramStats {
  droppedIncoming?: number;
  expiredIncoming?: number;
  expiredOutgoing?: number;
}

/** Reports the growth of the browser's own counts, where it has any. */
function dropPoller(session: WebTransport & { getStats?: () => Promise<{ datagrams?: DatagramStats }> }, report: Transport["onDrop"]): () => void {
  const reported = { backlog: 0, stale: 0 };
  const poll = async (): Promise<void> => {
    const { droppedIncoming = 0, expiredIncoming = 0, expiredOutgoing = 0 } = (await session.getStats?.())?.datagrams ?? {};
    for (const [reason, total] of [["backlog", droppedIncoming], ["stale", expiredIncoming + expiredOutgoing]] as const) {
      if (total <= reported[reason]) continue;
      report(reason, total - reported[reason]);
      reported[reason] = total;
    }
  };
  return () => void poll().catch(ignore);
}

async function pump(from: ReadableStream, take: (bytes: Bytes) => void): Promise<void> {
  const reader = (from as ReadableStream<Bytes>).getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) take(next.value);
}
