// @ts-check
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";

/**
 * @typedef {object} Sidecar
 * @property {string} url
 * @property {string} token
 * @property {() => Promise<void>} stop Resolves once Hearth has exited.
 */

/**
 * Starts Hearth on a free port and resolves once it listens. Hearth exits when
 * its stdin closes, which the operating system does however this process exits.
 *
 * @param {string} program
 * @param {string[]} flags
 * @returns {Promise<Sidecar>}
 */
export async function startHearth(program, flags = []) {
  const token = randomBytes(32).toString("base64url");
  const child = spawn(program, ["--addr=127.0.0.1:0", "--exit-with-stdin", ...flags], {
    // Other users of the machine can read a command line, but not the environment.
    env: { ...process.env, HEARTH_TOKEN: token },
    stdio: ["pipe", "pipe", "inherit"],
    windowsHide: true,
  });
  await once(child, "spawn");
  const exited = once(child, "exit");
  const stop = async () => {
    child.stdin.end();
    await exited;
  };
  for await (const line of createInterface({ input: child.stdout })) {
    return { url: JSON.parse(line).url, token, stop };
  }
  const [code, signal] = await exited;
  throw new Error(`Hearth ended before it listened (${signal ?? `exit code ${code}`}).`);
}
