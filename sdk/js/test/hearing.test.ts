import assert from "node:assert/strict";
import { test } from "node:test";
import { HearingTable } from "../src/hearing.js";
import { Proximity } from "../src/proximity.js";
import { encode, maxBodySize } from "../src/wire/frames.js";

test("nobody flickers at the edge of the range", () => {
  const proximity = new Proximity(10);
  const heardAt = (y: number) => proximity.update(new Map([["a", { x: 0, y: 0 }], ["b", { x: 0, y }], ["lost", { x: NaN, y: 0 }]])).get("a");
  assert.deepEqual([10.5, 10, 10.9, 11.1, 10.5, 1].map(heardAt), [[], ["b"], ["b"], [], [], ["b"]]);
  assert.deepEqual(proximity.update(new Map([["a", { x: 0, y: 0 }]])).get("b"), []);
});

test("a table past its limit is refused whole, and one within it fits its frames", () => {
  const [table, sizes]: [HearingTable, number[]] = [new HearingTable(), []];
  table.attach((lists) => sizes.push(encode({ type: "hearing", channel: 1, lists }).length));
  const of = (lists: number, speakers: number) =>
    new Map(Array.from({ length: lists }, (_, i) => [`p${i}`, Array.from({ length: speakers }, (_, j) => String(j).padEnd(128, "x"))]));
  assert.throws(() => table.set(of(1, 201)), /200 speakers/);
  assert.throws(() => table.set(of(20, 200)), /524288 bytes/);
  assert.equal(sizes.length, 0);
  table.set(of(19, 200));
  assert.deepEqual([sizes.length, Math.max(...sizes) < maxBodySize], [19, true]);
});
