// Bundles the pages into internal/web/pages, where the binary embeds them. Name pages to build only those.
import { readdirSync, rmSync } from "node:fs";
import { build } from "esbuild";

const named = process.argv.slice(2);
for (const page of named.length > 0 ? named : ["console", "playground"]) {
  const source = `web/${page}`;
  const outdir = `internal/web/pages/built/${page}`;
  const isEntry = (file) => ["index.html", "main.ts", "style.css"].includes(file) || file.endsWith(".worklet.ts");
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
