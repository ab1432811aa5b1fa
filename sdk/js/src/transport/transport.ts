import type { Bytes } from "../types.js";

export type TransportName = "webtransport" | "websocket";

/** One ordered byte stream to a relay, with datagrams where there are any. The client writes first. */
export interface Transport {
  readonly name: TransportName;
  /** Resolves, with words for why, once either end has closed it. */
  readonly closed: Promise<string>;
  onBytes: (chunk: Bytes) => void;
  onDatagram: (datagram: Bytes) => void;
  /** Never waits: the link above keeps little in flight. */
  write(bytes: Bytes): void;
  /** Returns false if the bytes must go in the stream instead. */
  sendDatagram(bytes: Bytes): boolean;
  close(): void;
}

/** The signal bounds the dial alone. */
export type Dial = (url: string, certificateHashes: string[], signal: AbortSignal) => Promise<Transport>;
