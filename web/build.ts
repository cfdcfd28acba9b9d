// Builds dist from src. The output depends only on the sources and the lock file, because CI checks it for drift.
import { copyFile, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
await rm("dist/assets", { recursive: true, force: true });

const { metafile } = await build({
  absWorkingDir: process.cwd(),
  entryPoints: ["src/main.tsx", "src/styles/main.css"],
  entryNames: "app",
  outdir: "dist/assets",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome119", "firefox135", "safari18.4"],
  legalComments: "none",
  banner: { js: "// Built from web/src by `npm run generate`. Licences of the bundled libraries: licenses.txt." },
  metafile: true,
});
await copyFile("src/index.html", "dist/index.html");
await copyFile("src/icon.svg", "dist/assets/icon.svg");

const packages = Object.keys(metafile.inputs).flatMap(
  (file) => file.match(/.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices: string[] = [];
for (const directory of new Set(packages.sort())) {
  const file = (await readdir(directory)).sort().find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${directory} has no licence file to ship with the page.`);
  notices.push(
    `== ${directory.split("node_modules/").at(-1)} ==\n\n${(await readFile(join(directory, file), "utf8")).trim()}\n`,
  );
}
await writeFile("dist/assets/licenses.txt", notices.join("\n"));
