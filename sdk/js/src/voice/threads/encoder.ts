import type { FromWorker, Quality } from "../messages.js";
import { format, frameLength, sampleRate } from "../opus.js";
import type { Speech } from "./gate.js";

const maxPending = 25;

/** Turns speech into frames for the page to send. */
export class Encoder {
  readonly #tell: (message: FromWorker) => void;
  /** The codec gives one packet for each of these, in order. */
  #pending: Speech[] = [];
  #codec: AudioEncoder | undefined;
  #quality: Quality | undefined;
  #changed = false;
  #encoded = 0;

  constructor(tell: (message: FromWorker) => void) {
    this.#tell = tell;
  }

  setQuality(quality: Quality): void {
    this.#quality = quality;
    this.#changed = true;
  }

  encode(speech: Speech): void {
    // Configuring a codec again would flush it, and so add a packet of padding.
    if (this.#changed && this.#pending.length === 0) this.#replaceCodec();
    if (this.#codec?.state !== "configured" || this.#pending.length === maxPending) return;
    const timestamp = (this.#encoded++ * frameLength * 1e6) / sampleRate;
    const data = new AudioData({ ...format, format: "f32", numberOfFrames: frameLength, timestamp, data: speech.samples });
    this.#pending.push(speech);
    this.#codec.encode(data);
    data.close();
  }

  #replaceCodec(): void {
    if (this.#codec?.state === "configured") this.#codec.close();
    this.#changed = false;
    this.#codec = new AudioEncoder({
      output: (chunk) => {
        const speech = this.#pending.shift();
        if (!speech) return;
        const { timestamp, start, end, level } = speech;
        const packet = new Uint8Array(chunk.byteLength);
        chunk.copyTo(packet);
        this.#tell({ type: "frame", frame: { timestamp, start, end, packet }, level });
      },
      error: ({ name, message }) => {
        this.#pending = [];
        // A browser takes back a codec that a hidden page has left unused.
        if (name === "QuotaExceededError") this.#changed = true;
        else this.#tell({ type: "failed", message });
      },
    });
    const opus = { application: "voip", signal: "voice", useinbandfec: true, packetlossperc: this.#quality?.loss };
    this.#codec.configure({ ...format, bitrate: this.#quality?.bitrate, opus });
  }
}
