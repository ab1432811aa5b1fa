import type { Bytes } from "../types.js";

export type TransportName = "webtransport" | "websocket";

/** One ordered byte stream to a relay, with datagrams where there are any. The client writes first. */
export interface Transport {
  readonly name: TransportName;
  /** Resolves, with words for why, once either end has closed it. */
  readonly closed: Promise<string>;
  onBytes: (chunk: Bytes) => void;
  onDatagram: (datagram: Bytes) => void;
  /** Told of datagrams that the browser itself has discarded. */
  onDrop: (reason: "backlog" | "stale", count: number) => void;
  /** Never waits: the link above keeps little in flight. */
  write(bytes: Bytes): void;
  /** Takes a datagram, or says that its bytes must go in the stream, or that the browser's queue has no room for it. */
  sendDatagram(bytes: Bytes): "queued" | "unfit" | "full";
  /** Has `onDrop` told of what has been discarded since the last call. */
  pollDrops(): void;
  close(): void;
}

/** The signal bounds the dial alone. */
export type Dial = (url: string, certificateHashes: string[], signal: AbortSignal) => Promise<Transport>;
