// Runs the real binary for the tests of the SDK and of the page.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { randomId } from "../src/index.ts";

const repositoryRoot = fileURLToPath(new URL("../../..", import.meta.url));
const temporaryDirectory = mkdtempSync(join(tmpdir(), "hearth-test-"));
process.on("exit", () => rmSync(temporaryDirectory, { recursive: true, force: true }));

export interface Server {
  url: string;
  token: string;
  stop(): Promise<void>;
}

/** Returns the path in environment variable `variable`, or builds Go package `source` if it is not set. */
function resolveExecutable(variable: string, source: string): string {
  if (!process.env[variable]) {
    const path = join(temporaryDirectory, `${variable}${process.platform === "win32" ? ".exe" : ""}`);
    execFileSync("go", ["build", "-o", path, source], { cwd: repositoryRoot, stdio: "inherit" });
    process.env[variable] = path;
  }
  return process.env[variable] as string;
}

/** Starts a program that prints its URL and exits when its stdin closes. */
async function startProcess(path: string, args: string[]): Promise<Omit<Server, "token">> {
  const child = spawn(path, args, { cwd: repositoryRoot, stdio: ["pipe", "pipe", "inherit"] });
  await once(child, "spawn");
  const exited = once(child, "exit");
  const stop = async (): Promise<void> => {
    child.stdin.end();
    await exited;
  };
  for await (const line of createInterface(child.stdout)) return { url: JSON.parse(line).url, stop };
  throw new Error(`${path} exited without a ready line`);
}

interface ServerOptions {
  args?: string[];
  /** The text of an agent file. */
  agent?: string;
  token?: string;
}

/** Starts Hearth on the mock engine. */
export async function startServer({ args = [], agent, token = randomId() }: ServerOptions = {}): Promise<Server> {
  const serverPath = resolveExecutable("HEARTH_TEST_BIN", "./cmd/server");
  const engine = await startProcess(resolveExecutable("HEARTH_TEST_MOCK", "./test/mockengine"), []);
  const flags = ["--addr=127.0.0.1:0", "--exit-with-stdin", "--log-level=error", "--model=mock", ...args];
  if (!args.includes("--no-auth")) flags.push(`--token=${token}`);
  if (agent) {
    const file = join(temporaryDirectory, `${randomId()}.yaml`);
    writeFileSync(file, agent);
    flags.push(`--agent=${file}`);
  }
  try {
    const hearth = await startProcess(serverPath, [...flags, `--engine-url=${engine.url}`]);
    return { url: hearth.url, token, stop: () => hearth.stop().then(engine.stop) };
  } catch (error) {
    await engine.stop();
    throw error;
  }
}

/** The mock engine's answer to `count N`. */
export const formatCountAnswer = (n: number): string => Array.from({ length: n }, (_, i) => i + 1).join(" ");
