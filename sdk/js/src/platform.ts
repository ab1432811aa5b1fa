import type { Dial, TransportName } from "./transport/transport.js";

/** What a server with no certificate is known by: the SHA-256 of a broker's key, or of a relay's certificate, in hex. */
export interface Pins {
  key?: string | undefined;
  certificates?: readonly string[] | undefined;
}

export interface Request {
  method?: string | undefined;
  headers?: Headers;
  body?: string | undefined;
  signal: AbortSignal;
}

/** What differs between a browser and Node. */
export interface Platform {
  readonly checksPins: boolean;
  readonly dials: Partial<Record<TransportName, Dial>>;
  /** It follows no redirect, and uses no cache. */
  fetch(url: string, request: Request, pins: Pins): Promise<Response>;
}
