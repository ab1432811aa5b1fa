// Bundles the pages into internal/web/pages, where the binary embeds them. Name pages to build only those.
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

// The SDK carries the scripts of its voice threads as strings, so that they pass unchanged through any bundler.
let scripts = '// "npm run build" makes this from threads/. Do not edit it.\n';
for (const thread of ["worker", "worklet"]) {
  const entryPoints = [`sdk/js/src/voice/threads/${thread}.ts`];
  const { outputFiles } = await build({ entryPoints, bundle: true, minify: true, target: "es2022", write: false });
  scripts += `export const ${thread}Script: string = ${JSON.stringify(outputFiles[0].text)};\n`;
}
writeFileSync("sdk/js/src/voice/scripts.ts", scripts);

const named = process.argv.slice(2);
for (const page of named.length > 0 ? named : ["console", "playground"]) {
  const source = `web/${page}`;
  const outdir = `internal/web/pages/built/${page}`;
  const isEntry = (file) => ["index.html", "main.ts", "style.css"].includes(file);
  rmSync(outdir, { recursive: true, force: true });
  await build({
    entryPoints: [...readdirSync(source).filter(isEntry).map((file) => `${source}/${file}`), "web/common/icon.svg"],
    entryNames: "[name]",
    outdir,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    loader: { ".html": "copy", ".svg": "copy" },
  });
}
