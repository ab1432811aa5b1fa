import type { Platform } from "./platform.js";
import { dialWebSocket } from "./transport/websocket.js";
import { dialWebTransport } from "./transport/webtransport.js";

export const browser: Platform = {
  checksPins: false,
  dials: { webtransport: dialWebTransport, websocket: dialWebSocket },
  fetch: (url, request) => fetch(url, { ...request, cache: "no-store", redirect: "error" }),
};
