import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { JitterBuffer, type Step } from "../src/voice/buffer.js";
import { frameLength, millisecond, samplesOf } from "../src/voice/opus.js";
import { encodeFrame, type Frame, parseFrame } from "../src/voice/payload.js";
import { QualityControl } from "../src/voice/quality.js";
import { Speakers } from "../src/voice/speakers.js";
import { Gate, type Speech } from "../src/voice/threads/gate.js";
import { Playout } from "../src/voice/threads/playout.js";

interface Arrival extends Frame {
  spoken: number;
  at: number;
}

function listen(arrivals: Arrival[], canRepair = true): Record<string, string> {
  const coming = arrivals.toSorted((a, b) => a.at - b.at);
  const buffer = new JitterBuffer({ canRepair });
  const words: string[] = [];
  let last: Step | undefined;
  let [end, run] = [-1, 0];
  for (let now = 0; coming.length > 0 || !buffer.idle; ) {
    for (; coming[0] && coming[0].at <= now; coming.shift()) buffer.push(coming[0].at, coming[0]);
    const step = buffer.pull(now);
    if (step.action !== "silence") {
      if (now !== end) words.push(`@${Math.floor(now / millisecond)}`);
      run = now === end && step.action === last?.action ? run + 1 : 1;
      words.splice(run > 1 ? -1 : words.length, 1, `${step.action}*${run}`);
      [last, end] = [step, now + step.play];
    }
    now += step.play;
  }
  return { plays: words.join(" "), counts: [...Object.values(buffer.stats), end].join(" ") };
}

/** The scenarios' file says what the steps mean. */
function follow(arrivals: Arrival[], line: string): Arrival[] {
  const [verb = "", ...args] = line.trim().split(/ +/);
  const [a = 0, b = 0, c = 0] = args.map(Number);
  const within = ({ spoken }: Arrival): boolean => spoken >= a * millisecond && spoken <= b * millisecond;
  const change = (edit: (old: Arrival) => Partial<Arrival>): Arrival[] => arrivals.map((old) => (within(old) ? { ...old, ...edit(old) } : old));
  let seed = a;
  const random = (n: number): number => (seed = (seed * 48271) % (2 ** 31 - 1)) % n;
  switch (verb) {
    case "speak":
      return arrivals.concat(
        Array.from({ length: b }, (_, i) => {
          const spoken = a * millisecond + i * frameLength;
          const packet = Uint8Array.of(0x48, args.includes("repair") ? 0xc0 : 0x80, 0);
          return { timestamp: spoken, start: i === 0, end: i === b - 1, packet, spoken, at: spoken + c * millisecond };
        }),
      );
    case "lose":
      return arrivals.filter((arrival) => !within(arrival));
    case "repeat":
      return arrivals.concat(arrivals.filter(within));
    case "delay":
      return change(({ at }) => ({ at: at + c * millisecond }));
    case "stall":
      return change(() => ({ at: c * millisecond }));
    case "shift":
      return change(({ timestamp }) => ({ timestamp: (timestamp + c * millisecond) >>> 0 }));
    case "noise":
      return arrivals.map((old) => ({ ...old, at: old.at + random(b * millisecond) })).filter(() => random(100) >= c);
    default:
      assert.equal(listen(arrivals)[verb], args.join(" "), line);
      return arrivals;
  }
}

const scenarios = readFileSync("sdk/scenarios/voice/buffer.txt", "utf8").split("\n= ").slice(1);
assert.ok(scenarios.length > 0);
for (const scenario of scenarios) {
  const [name, ...lines] = scenario.split("\n").filter((line) => line.trim());
  test(name, () => void lines.reduce(follow, []));
}

test("a decoder that cannot repair conceals, with no added delay", () => {
  const arrivals = ["speak 0 50 40 repair", "lose 100 100", "speak 2000 5 40 repair"].reduce(follow, []);
  assert.equal(listen(arrivals, false).plays, "@62 decode*5 conceal*1 decode*44 @2042 decode*5");
});

const bytes = (hex: string): Uint8Array<ArrayBuffer> => new Uint8Array(Buffer.from(hex.replaceAll(" ", ""), "hex"));

test("the page's examples are read and written", () => {
  const examples = [...readFileSync("docs/voice-protocol.md", "utf8").matchAll(/\| `(a\w \w{8} \w+)` \|/g)].map(([, hex = ""]) => bytes(hex));
  const frames = [
    { timestamp: 960, start: true, end: false, packet: bytes("f8fffe") },
    { timestamp: 2 ** 32 - 1, start: false, end: true, packet: bytes("48") },
  ];
  assert.deepEqual(examples.map(parseFrame), frames);
  assert.deepEqual(frames.map(encodeFrame), examples);
});

test("what is not voice is refused", () => {
  for (const hex of ["", "a0", "a0 00000000", "b0 00000000 48", "a0 00000000 4b", "a0 00000000 4b07", `a0 00000000 ${"48".repeat(8001)}`]) {
    assert.equal(parseFrame(bytes(hex)), undefined, hex);
  }
  assert.ok(parseFrame(bytes(`ac 00000000 ${"48".repeat(8000)}`)));
  assert.deepEqual(["00", "18", "60", "69", "80", "fb06"].map((hex) => samplesOf(bytes(hex))), [480, 2880, 480, 1920, 120, 5760]);
});

test("the gate passes speech with its pre-roll and hang-over, and nothing from while it was shut", () => {
  const sent: Speech[] = [];
  const gate = Object.assign(new Gate((speech) => sent.push(speech)), { hangover: 1 });
  let at = 0;
  const say = (threshold: number, ...amplitudes: number[]): string => {
    gate.threshold = threshold;
    for (const amplitude of amplitudes) gate.add({ at: at++ * frameLength, samples: new Float32Array(frameLength).fill(amplitude) });
    return sent.splice(0).map(({ timestamp, start, end, level }) => `${start ? "[" : ""}${timestamp / frameLength}:${level}${end ? "]" : ""}`).join(" ");
  };
  assert.equal(say(-45, 0, 0.001, 0.1, 0, 1, 0.001, 0, 0), "[1:107 2:107 3:1 4:127 5:67 6:1]");
  assert.equal(say(Infinity, 1, 1), "");
  assert.equal(say(-Infinity, 0, 0), "[10:1 11:1");
  assert.equal(say(Infinity, 1, 1), "12:127]");
});

test("audio plays at its time, or late and whole, or if far too late not at all", () => {
  const playout = new Playout();
  const eighths = (...samples: number[]): Float32Array<ArrayBuffer> => Float32Array.from(samples, (sample) => sample / 8);
  const render = (now: number): string => {
    const output = new Float32Array(4);
    playout.render(now, output);
    return output.map((sample) => 8 * sample).join("");
  };
  playout.add({ at: 2, samples: eighths(1, 2, 3) });
  assert.equal(render(0) + render(4), "00123000");
  playout.add({ at: 5, samples: eighths(4, 5) });
  playout.add({ at: 7, samples: eighths(6) });
  assert.equal(render(8), "4560");
  playout.add({ at: 12, samples: eighths(7) });
  assert.equal(render(10_000), "0000");
});

test("what a packet decodes to is kept within full scale", () => {
  const playout = new Playout();
  const output = new Float32Array(4);
  playout.add({ at: 0, samples: Float32Array.of(1e9, -Infinity, NaN, 0.5) });
  playout.render(0, output);
  assert.deepEqual([...output], [1, -1, 0, 0.5]);
});

test("a link that queues or drops gets fewer bits and more repair, until it has been calm", () => {
  const control = new QualityControl();
  const check = (queueDelay: number, stale: number): number => {
    control.check({ transport: "websocket", rtt: 40, silence: 0, queueDelay, drops: { stale } });
    return control.quality.bitrate / 1000;
  };
  assert.deepEqual([check(0, 7), check(100, 7), check(0, 8), check(100, 9)], [32, 24, 16, 16]);
  assert.equal(control.quality.loss, 20);
  assert.deepEqual(Array.from({ length: 30 }, () => check(0, 9)).filter((_, i) => i % 10 > 7), [16, 24, 24, 32, 32, 32]);
});

test("a flood and a crowd reach the worker within bounds, and a silent speaker gives way", (t) => {
  class FakeNode {
    gain = {};
    connect = (to: unknown): unknown => to;
    disconnect = (): undefined => undefined;
  }
  Object.assign(globalThis, { GainNode: FakeNode, PannerNode: FakeNode });
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const told: string[] = [];
  const node = new FakeNode() as unknown as AudioWorkletNode;
  const speakers = new Speakers(node, node, (message) => told.push(`${message.type} ${"slot" in message ? message.slot : ""}`), () => assert.fail());
  const hear = (players: string[]): string[] => {
    for (const player of players) speakers.hear(player, { timestamp: 0, start: false, end: false, packet: bytes("48") });
    return told.splice(0);
  };
  const flood = new Array<string>(10_000).fill("flood");
  assert.equal(hear(flood).length, 256);
  now += 100;
  assert.equal(hear(flood).length, 40);
  now += 1000;
  assert.equal(new Set(hear(Array.from({ length: 100 }, (_, i) => `player ${i}`))).size, 31);
  now += 1500;
  assert.deepEqual(hear(["late", "later"]), ["free 0", "frame 0"]);
  assert.throws(() => speakers.set("late", { volume: NaN }), RangeError);
});
