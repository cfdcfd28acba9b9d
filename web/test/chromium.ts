// As a script, exits with status 0 if a browser for the tests is installed.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const executableNames = ["chromium", "chromium-browser", "google-chrome"];

/** Returns HEARTH_TEST_CHROMIUM if set, else a Chromium on PATH, else the one that Playwright downloaded. */
export function findChromium(): string | undefined {
  const directories = (process.env.PATH ?? "").split(delimiter);
  const candidates = directories.flatMap((directory) => executableNames.map((name) => join(directory, name)));
  return process.env.HEARTH_TEST_CHROMIUM || [...candidates, chromium.executablePath()].find(existsSync);
}

if (import.meta.main) process.exitCode = findChromium() ? 0 : 1;
