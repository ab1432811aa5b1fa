// Runs the codecs and the jitter buffers. The worklet's messages drive it, so it needs no timer and keeps the sound card's time.
import type { FromWorker, Sound, ToWorker, ToWorklet } from "../messages.js";
import { millisecond } from "../opus.js";
import { Encoder } from "./encoder.js";
import { Gate } from "./gate.js";
import { Player } from "./player.js";

/** How long a step has to be decoded and reach the worklet. */
const decodeTime = 15 * millisecond;

const tell = (message: FromWorker): void => postMessage(message);
const encoder = new Encoder(tell);
const gate = new Gate((speech) => encoder.encode(speech));
const players = new Map<number, Player>();
let worklet: MessagePort;
/** Audio has been asked for up to this time. */
let now = 0;

function playerIn(slot: number): Player {
  const player =
    players.get(slot) ??
    new Player(
      now,
      (sound) => worklet.postMessage({ ...sound, slot } satisfies ToWorklet, [sound.samples.buffer]),
      (speaking) => tell({ type: "speaking", slot, speaking }),
    );
  players.set(slot, player);
  return player;
}

onmessage = ({ data: message }: MessageEvent<ToWorker>) => {
  switch (message.type) {
    case "start":
      worklet = message.port;
      worklet.onmessage = ({ data }: MessageEvent<Sound>) => {
        now = data.at + data.samples.length + message.block + decodeTime;
        for (const player of players.values()) player.advance(now);
        gate.add(data);
      };
      tell({ type: "started" });
      break;
    case "frame":
      playerIn(message.slot).buffer.push(now, message.frame);
      break;
    case "free":
      players.get(message.slot)?.close();
      players.delete(message.slot);
      break;
    case "gate":
      gate.threshold = message.threshold;
      gate.hangover = message.hangover;
      break;
    case "quality":
      encoder.setQuality(message.quality);
  }
};
