import type { Pipe, PipeEvent, PipeMessage } from "culvert";
import { byId } from "../common/dom.js";
import { closeCodec, openDevice, toggle } from "./devices.js";
import { notify } from "./notice.js";
import type { Roster, Tile } from "./roster.js";

const format = { codec: "opus", sampleRate: 48_000, numberOfChannels: 1 };
const frameMicroseconds = 20_000;
// In seconds: how far ahead playing starts, to absorb jitter, and how far it may fall behind before frames are skipped.
const jitterBuffer = 0.06;
const maxDelay = 0.3;
const maxWaitingFrames = 15;

/** One Opus packet in each sequenced message. */
export class Voice {
  readonly #pipe: Pipe;
  readonly #roster: Roster;
  readonly #audio = new AudioContext({ sampleRate: format.sampleRate });
  readonly #speakers = new Map<string, AudioDecoder>();

  constructor(pipe: Pipe, roster: Roster, signal: AbortSignal) {
    this.#pipe = pipe;
    this.#roster = roster;
    toggle(byId("talk", HTMLButtonElement), signal, (talking, fail) => this.#talk(talking, fail));
    signal.addEventListener("abort", () => {
      this.#speakers.forEach(closeCodec);
      void this.#audio.close();
    });
  }

  handle(event: PipeEvent): void {
    if (event.type === "message") this.#play(event);
    if (event.type !== "left" && event.type !== "away") return;
    closeCodec(this.#speakers.get(event.from));
    this.#speakers.delete(event.from);
  }

  async #talk(signal: AbortSignal, fail: (problem: unknown) => void): Promise<void> {
    if (typeof AudioEncoder === "undefined" || !(await AudioEncoder.isConfigSupported(format)).supported) {
      throw new Error("This browser cannot encode Opus, so you cannot talk from it.");
    }
    await this.#audio.audioWorklet.addModule("playground/capture.worklet.js");
    const microphone = this.#audio.createMediaStreamSource(await openDevice("microphone", { audio: true }, signal));
    const encoder = new AudioEncoder({
      output: (chunk) => {
        const packet = new Uint8Array(chunk.byteLength);
        chunk.copyTo(packet);
        this.#pipe.send(packet, { delivery: "sequenced" }).catch(fail);
      },
      error: fail,
    });
    encoder.configure({ ...format, bitrate: 32_000 });
    const capture = new AudioWorkletNode(this.#audio, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    let timestamp = 0;
    capture.port.onmessage = ({ data }: MessageEvent<Float32Array<ArrayBuffer>>) => {
      if (encoder.state !== "configured" || encoder.encodeQueueSize > maxWaitingFrames) return;
      const samples = new AudioData({ ...format, format: "f32", numberOfFrames: data.length, timestamp, data });
      timestamp += frameMicroseconds;
      encoder.encode(samples);
      samples.close();
      this.#roster.own.hear(data);
    };
    microphone.connect(capture);
    signal.addEventListener("abort", () => {
      microphone.disconnect();
      closeCodec(encoder);
    });
    await this.#audio.resume();
  }

  #play({ from, data, seq }: PipeMessage): void {
    if (typeof AudioDecoder === "undefined") {
      notify(`This browser cannot decode Opus, so you cannot hear ${from}.`);
      return;
    }
    let decoder = this.#speakers.get(from);
    // A packet that is no Opus closes the decoder, and the next packet gets a new one.
    if (decoder?.state !== "configured") this.#speakers.set(from, (decoder = this.#newDecoder(from, this.#roster.tile(from))));
    if (decoder.decodeQueueSize > maxWaitingFrames) return;
    decoder.decode(new EncodedAudioChunk({ type: "key", timestamp: seq * frameMicroseconds, data }));
  }

  #newDecoder(player: string, tile: Tile): AudioDecoder {
    const audio = this.#audio;
    let playAt = 0;
    const output = (decoded: AudioData): void => {
      const buffer = audio.createBuffer(1, decoded.numberOfFrames, decoded.sampleRate);
      decoded.copyTo(buffer.getChannelData(0), { planeIndex: 0, format: "f32-planar" });
      decoded.close();
      tile.hear(buffer.getChannelData(0));
      if (playAt < audio.currentTime) playAt = audio.currentTime + jitterBuffer;
      if (playAt > audio.currentTime + maxDelay) return;
      const source = new AudioBufferSourceNode(audio, { buffer });
      source.connect(audio.destination);
      source.start(playAt);
      playAt += buffer.duration;
    };
    const decoder = new AudioDecoder({ output, error: () => notify(`The voice of ${player} could not be decoded.`) });
    decoder.configure(format);
    return decoder;
  }
}
