import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

const root = "sdk/js/src";

function importsOf(file: string): string[] {
  const source = readFileSync(join(root, file), "utf8");
  return [...source.matchAll(/"(\.[^"]+)\.js"/g)].map(([, path = ""]) => join(dirname(file), `${path}.ts`));
}

test("no modules import each other in a circle, even for types", () => {
  const cleared = new Set<string>();
  const visit = (file: string, importers: string[]): void => {
    assert.ok(!importers.includes(file), [...importers, file].join(" imports "));
    if (cleared.has(file)) return;
    for (const imported of importsOf(file)) visit(imported, [...importers, file]);
    cleared.add(file);
  };
  assert.ok(importsOf("index.ts").includes("client.ts"));
  for (const file of readdirSync(root, { recursive: true, encoding: "utf8" })) if (file.endsWith(".ts")) visit(file, []);
});
