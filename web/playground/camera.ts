import type { Pipe, PipeEvent, PipeMessage } from "culvert";
import { byId } from "../common/dom.js";
import { closeCodec, openCamera, toggle } from "./devices.js";
import { notify } from "./notice.js";
import { Problem } from "./problem.js";
import type { Roster } from "./roster.js";

const codec = "vp8";
const picture = { width: 480, height: 360, frameRate: 20 };
/** A message's first byte. Frames are sequenced, and the other two reliable. */
const kinds = { delta: 0, key: 1, wantKey: 2, stopped: 3 };
const keyRequestInterval = 500;
const maxWaitingFrames = 3;
/** A picture goes when no frame has come for this long, since word that the camera stopped can be lost or overtaken. */
const maxPictureAge = 2000;

// It is not yet in every browser, or in TypeScript's libraries.
declare const MediaStreamTrackProcessor: (new (init: { track: MediaStreamTrack }) => { readable: ReadableStream<VideoFrame> }) | undefined;

interface Viewing {
  decoder?: VideoDecoder;
  /** Whether every frame since a keyframe has come. */
  inStep: boolean;
  askedAt: number;
  expiry?: ReturnType<typeof setTimeout>;
}

/** One VP8 frame in each message. A viewer that misses one asks for a keyframe. */
export class Camera {
  readonly #pipe: Pipe;
  readonly #roster: Roster;
  readonly #viewing = new Map<string, Viewing>();
  #keyWanted = true;

  constructor(pipe: Pipe, roster: Roster, signal: AbortSignal) {
    this.#pipe = pipe;
    this.#roster = roster;
    toggle(byId("camera", HTMLButtonElement), signal, (sharing, fail) => this.#share(sharing, fail));
    signal.addEventListener("abort", () => this.#viewing.forEach((_, player) => this.#stopViewing(player)));
  }

  handle(event: PipeEvent): void {
    if (event.type === "left" || event.type === "away") this.#stopViewing(event.from);
    if (event.type !== "message") return;
    const [kind] = event.data;
    if (kind === kinds.wantKey) this.#keyWanted = true;
    else if (kind === kinds.stopped) this.#stopViewing(event.from);
    else if (event.data.length > 1) this.#view(event);
  }

  async #share(signal: AbortSignal, fail: (problem: unknown) => void): Promise<void> {
    const settings = { codec, bitrate: 600_000, latencyMode: "realtime" } as const;
    if (typeof VideoEncoder === "undefined" || !(await VideoEncoder.isConfigSupported({ ...picture, ...settings })).supported) {
      throw new Problem("This browser cannot encode VP8, so you cannot share a camera from it.");
    }
    const stream = await openCamera(picture, signal);
    const encoder = new VideoEncoder({
      output: (chunk) => {
        const message = new Uint8Array(1 + chunk.byteLength);
        message[0] = kinds[chunk.type];
        chunk.copyTo(message.subarray(1));
        this.#pipe.send(message, { delivery: "sequenced" }).catch(fail);
      },
      error: fail,
    });
    signal.addEventListener("abort", () => {
      closeCodec(encoder);
      this.#roster.own.show();
      this.#tell(kinds.stopped);
    });
    for await (const frame of framesOf(stream)) {
      if (encoder.state === "unconfigured") encoder.configure({ ...settings, width: frame.displayWidth, height: frame.displayHeight });
      if (encoder.state === "configured" && encoder.encodeQueueSize < maxWaitingFrames) {
        encoder.encode(frame, { keyFrame: this.#keyWanted });
        this.#keyWanted = false;
        this.#roster.own.show(frame);
      }
      frame.close();
    }
    throw new Problem("The camera has stopped.");
  }

  #view({ from, data, seq, missed }: PipeMessage): void {
    if (typeof VideoDecoder === "undefined") {
      notify(`This browser cannot decode VP8, so you cannot see ${from}.`);
      return;
    }
    const viewing = this.#viewing.get(from) ?? { inStep: false, askedAt: -Infinity };
    this.#viewing.set(from, viewing);
    clearTimeout(viewing.expiry);
    viewing.expiry = setTimeout(() => this.#stopViewing(from), maxPictureAge);
    if (viewing.decoder?.state !== "configured") [viewing.decoder, viewing.inStep] = [this.#newDecoder(from), false];
    const type = data[0] === kinds.key ? "key" : "delta";
    const keepingUp = viewing.decoder.decodeQueueSize < 10 * maxWaitingFrames;
    viewing.inStep = keepingUp && (type === "key" || (viewing.inStep && missed === 0));
    if (viewing.inStep) {
      try {
        viewing.decoder.decode(new EncodedVideoChunk({ type, timestamp: seq, data: data.subarray(1) }));
      } catch {
        viewing.inStep = false; // it claimed to be a keyframe, and was none
      }
    } else if (performance.now() - viewing.askedAt > keyRequestInterval) {
      viewing.askedAt = performance.now();
      this.#tell(kinds.wantKey, [from]);
    }
  }

  #newDecoder(player: string): VideoDecoder {
    const tile = this.#roster.tile(player);
    const output = (frame: VideoFrame): void => {
      tile.show(frame);
      frame.close();
    };
    const decoder = new VideoDecoder({ output, error: () => notify(`The camera of ${player} could not be decoded.`) });
    decoder.configure({ codec, optimizeForLatency: true });
    return decoder;
  }

  #stopViewing(player: string): void {
    const viewing = this.#viewing.get(player);
    if (!viewing) return;
    clearTimeout(viewing.expiry);
    closeCodec(viewing.decoder);
    this.#viewing.delete(player);
    this.#roster.tile(player).show();
  }

  #tell(kind: number, to?: string[]): void {
    this.#pipe.send(Uint8Array.of(kind), { to }).catch(() => {
      // A member that is muted, or has left, has nothing to tell.
    });
  }
}

/** Yields a camera's frames until it stops. Where it can, it does without timers, which a hidden tab slows. */
async function* framesOf(stream: MediaStream): AsyncGenerator<VideoFrame> {
  const [track] = stream.getVideoTracks();
  if (track && typeof MediaStreamTrackProcessor !== "undefined") {
    const reader = new MediaStreamTrackProcessor({ track }).readable.getReader();
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
    return;
  }
  const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
  await video.play();
  while (stream.active) {
    yield new VideoFrame(video, { timestamp: Math.round(performance.now() * 1000) });
    await new Promise((resolve) => setTimeout(resolve, 1000 / picture.frameRate));
  }
}
