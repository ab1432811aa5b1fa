import assert from "node:assert/strict";
import { test } from "node:test";
import { Flight } from "../src/link/flight.js";
import { UnreliableLane } from "../src/link/lanes.js";
import { Outbox, type Rank } from "../src/link/outbox.js";
import { seeded } from "./random.js";

interface Path {
  /** Megabits a second, at a time. */
  rate: (now: number) => number;
  rtt: number;
  jitter?: number;
}

/** Floods a simulated link for 30 s, with voice beside it. It measures the last 20. */
function flood(rank: Rank, { rate, rtt, jitter = 0 }: Path): { share: number; median: number; p99: number; lost: number } {
  const [flight, outbox, random] = [new Flight(), new Outbox(), seeded(7)];
  const voice = new UnreliableLane(outbox, "small");
  outbox.schedule(rank, { take: (_now, room) => new Uint8Array(Math.min(Math.max(room, 256), 16384)) });
  const pongs: { id: number; readAt: number }[] = [];
  const waits: number[] = [];
  let [freeAt, used, capacity] = [0, 0, 0];
  for (let now = 0; now < 30_000; now += 0.5) {
    const [perMillisecond, measuring] = [rate(now) * 125, now >= 10_000];
    if (measuring) capacity += perMillisecond / 2;
    for (let pong = pongs[0]; pong && pong.readAt + rtt / 2 <= now; pong = pongs[0]) {
      assert.ok(flight.answered(now, pong.id, pong.readAt + 12345));
      pongs.shift();
    }
    if (now % 20 === 0) {
      voice.push(now, { type: "data", channel: 1, delivery: "unreliable", more: false, large: false, seq: 1, route: [], payload: new Uint8Array(100) });
    }
    for (let bytes = 1; bytes > 0; ) {
      const { small, taken } = outbox.take(now, flight.budget());
      flight.wrote(now, taken);
      bytes = taken.unreliable + taken.reliable + taken.stream;
      if (measuring && small.length > 0) waits.push(Math.max(freeAt - now, 0));
      if (measuring) used += bytes;
      freeAt = Math.max(freeAt, now) + bytes / perMillisecond;
      const id = flight.wantsMark(now, bytes === 0) ? flight.mark(now) : undefined;
      if (id !== undefined) pongs.push({ id, readAt: Math.max(freeAt + rtt / 2 + random() * jitter, pongs.at(-1)?.readAt ?? 0) });
    }
  }
  waits.sort((a, b) => a - b);
  const at = (share: number): number => waits[Math.floor(waits.length * share)] ?? Infinity;
  return { share: used / capacity, median: at(0.5), p99: at(0.99), lost: 1000 - waits.length };
}

const steady = (rate: number) => (): number => rate;

test("a stream fills most of a link, and barely delays voice", (t) => {
  const paths: Record<string, Path> = {
    "10 Mbit/s, 20 ms": { rate: steady(10), rtt: 20 },
    "10 Mbit/s, 150 ms": { rate: steady(10), rtt: 150 },
    "100 Mbit/s, 40 ms": { rate: steady(100), rtt: 40 },
    "2 Mbit/s, 40 ms": { rate: steady(2), rtt: 40 },
    "10 Mbit/s, 40 ms, 10 ms of jitter": { rate: steady(10), rtt: 40, jitter: 10 },
    "2, then 20 Mbit/s": { rate: (now) => (now < 12_000 ? 2 : 20), rtt: 40 },
    "20, then 4 Mbit/s": { rate: (now) => (now < 9000 ? 20 : 4), rtt: 40 },
  };
  const results = Object.entries(paths).map(([name, path]) => ({ name, ...flood("stream", path) }));
  for (const result of results) t.diagnostic(JSON.stringify(result));
  for (const { name, share, median, p99, lost } of results) {
    assert.ok(share > 0.75 && median < 10 && p99 < 30 && lost === 0, name);
  }
});

test("reliable data and video fill a link with a bounded queue", (t) => {
  for (const [rank, bound] of [["reliable", 130], ["large", 230]] as const) {
    const result = flood(rank, { rate: steady(5), rtt: 40 });
    t.diagnostic(JSON.stringify(result));
    assert.ok(result.share > 0.9 && result.p99 < bound && result.lost < 10, rank);
  }
});
