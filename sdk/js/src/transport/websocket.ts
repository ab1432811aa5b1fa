import { abortable, Deferred, ignore } from "../async.js";
import { onPageHide } from "../page.js";
import type { Dial, Transport } from "./transport.js";

/** Tells the relay that the page has left. */
const leftCode = 4000;

export const dialWebSocket: Dial = async (url, certificateHashes, signal) => {
  const socket = new WebSocket(url);
  const [opened, closed] = [new Deferred<undefined>(), new Deferred<string>()];
  const transport: Transport = {
    name: "websocket",
    closed: closed.promise,
    onBytes: ignore,
    onDatagram: ignore,
    onDrop: ignore,
    write(bytes) {
      if (socket.readyState === WebSocket.OPEN) socket.send(bytes);
    },
    sendDatagram: () => "unfit",
    pollDrops: ignore,
    close() {
      socket.close();
      closed.resolve("this end closed it"); // the event would wait for a relay that may be gone
    },
  };
  // As a tab closes, Firefox may cut short the listener that writes Close. This one has next to nothing to do.
  void closed.promise.then(
    onPageHide((cached) => {
      if (!cached) socket.close(leftCode);
    }),
  );
  socket.binaryType = "arraybuffer";
  socket.onopen = () => opened.resolve(undefined);
  socket.onmessage = ({ data }: MessageEvent<unknown>) => {
    if (data instanceof ArrayBuffer) transport.onBytes(new Uint8Array(data));
    else transport.close();
  };
  socket.onclose = socket.onerror = () => {
    const selfSigned = url.startsWith("wss:") && certificateHashes.length > 0;
    opened.reject(new Error(selfSigned ? "a browser cannot pin a WebSocket: give the relay --tls-cert" : "it did not open"));
    closed.resolve("the WebSocket closed");
  };
  try {
    await abortable(opened.promise, signal);
  } catch (error) {
    socket.close();
    throw error;
  }
  return transport;
};
