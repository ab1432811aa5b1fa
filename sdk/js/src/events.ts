import type { CulvertError } from "./error.js";
import type { StreamOffer } from "./stream.js";
import type { Bytes, Delivery, Permissions } from "./types.js";

export interface PipeMessage {
  type: "message";
  /** The sender, as the relay verified it. */
  from: string;
  /** Yours to keep. Nobody has checked what it holds. */
  data: Bytes;
  delivery: Delivery;
  /** Counts the sender's unreliable messages, and apart from them its sequenced ones, from 1. It is 0 for reliable ones. */
  seq: number;
  /** How many numbers this message skips, after the first from its sender: on video, a cue to ask for a keyframe. */
  missed: number;
}

/** Something that happened in a pipe. Later versions may add types, so ignore those you do not know. */
export type PipeEvent =
  | PipeMessage
  /** Comes before any message from that member. Those already in the pipe are reported first. */
  | { type: "joined"; from: string }
  /** Comes after the member's last message. */
  | { type: "left"; from: string; reason?: string }
  /** The member has lost its connection. Reliable messages wait for it, until it is `back` or has `left`. */
  | { type: "away"; from: string; reason?: string }
  /** The member has a connection again. Its unreliable and sequenced messages are numbered afresh. */
  | { type: "back"; from: string }
  /** Reliable messages from that member were lost at this point, or may have been. */
  | { type: "gap"; from: string }
  /** The pipe is lost for now, and the SDK is getting it back. */
  | { type: "reconnecting"; error: CulvertError }
  /** The pipe is back. Changes to the roster follow, and then the reliable messages that waited. */
  | { type: "rejoined" }
  /** The relay is discarding this member's messages. */
  | { type: "refused"; error: CulvertError }
  /** The game server has changed what a member, perhaps this one, may do. */
  | { type: "permissions"; from: string; permissions: Permissions }
  /** Accept the offer or refuse it: its opener is waiting. */
  | { type: "stream"; from: string; offer: StreamOffer }
  /** The last event. */
  | { type: "closed"; error: CulvertError };
