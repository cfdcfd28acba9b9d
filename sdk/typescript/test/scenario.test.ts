// What is particular to the TypeScript SDK. sdk/conformance covers the behaviour that all SDKs share.
import assert from "node:assert/strict";
import { once } from "node:events";
import { after, before, type TestContext, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { countTokens } from "../src/gen/index.ts";
import { type ClientTool, Hearth, type HearthOptions, type Run } from "../src/index.ts";
import { type FaultProxy, startFaultProxy } from "./proxy.ts";
import { formatCountAnswer, type Server, startServer } from "./server.ts";

let server: Server;
let hearth: Hearth;
before(async () => {
  server = await startServer();
  hearth = new Hearth(server);
});
after(() => server.stop());

async function readText(run: Run, onToken?: () => unknown): Promise<string> {
  let text = "";
  for await (const token of run.textTokens()) {
    text += token;
    await onToken?.();
  }
  return text;
}

async function connectThroughProxy(t: TestContext, options: HearthOptions): Promise<[Hearth, FaultProxy]> {
  const proxy = await startFaultProxy(server.url);
  t.after(() => proxy.stop());
  return [new Hearth({ url: proxy.url, token: server.token, ...options }), proxy];
}

test("a fork is rewound independently of its source", async () => {
  const session = await hearth.getOrCreateSession("source");
  await session.run("one").result();
  assert.equal((await session.run("two").result()).text, "You said: two (message 2)");
  const copy = await session.fork("copy");
  await copy.rewind((await copy.get()).history[2].turnId as string);
  assert.equal(await readText(copy.run("other")), "You said: other (message 2)");
  const roles = (await session.get()).history.map((entry) => entry.role);
  assert.deepEqual(roles, ["USER", "MODEL", "USER", "MODEL"]);
});

test("a finished run leaves no timer to keep the process alive", async () => {
  for (let i = 0; i < 5; i++) await hearth.runSingleTurn("hello").result();
  await setImmediate();
  assert.ok(!process.getActiveResourcesInfo().includes("Timeout"));
});

test("a connection that is idle for idleMs is replaced", async (t) => {
  const [client, proxy] = await connectThroughProxy(t, { idleMs: 500 });
  const session = await client.getOrCreateSession("stall");
  proxy.injectFaultAt(" 10", "stall");
  assert.equal(await readText(session.run("count 20 5")), formatCountAnswer(20));
  assert.equal(proxy.faultCount, 1);
});

test("a server that is unreachable for retryMs is an error", async (t) => {
  const [client, proxy] = await connectThroughProxy(t, { retryMs: 200 });
  const session = await client.getOrCreateSession("unreachable");
  const expected = { name: "HearthError", code: "connection_failed" };
  await assert.rejects(readText(session.run("count 100 10"), proxy.stop), expected);
});

test("rejoining answers an open call, and never a replayed one", async () => {
  const blocked: ClientTool = { name: "order", run: (_, signal) => once(signal, "abort").then(() => undefined) };
  const first = await hearth.getOrCreateSession("rejoin", { tools: [blocked] });
  for await (const event of first.run("call order {}")) if (event.type === "function_call") break;
  let runCount = 0;
  const session = hearth.session("rejoin", { tools: [{ name: "order", run: () => ++runCount }] });
  const turnId = (await session.get()).activeTurn?.turnId as string;
  assert.equal(await readText(session.rejoin(turnId)), "Result: 1");
  assert.equal(await readText(session.rejoin(turnId)), "Result: 1");
  assert.equal(runCount, 1);
});

test("cancel works before the first read, and a signal only stops reading", async () => {
  const session = await hearth.getOrCreateSession("cancel");
  const unread = session.run("count 1000 10");
  await unread.cancel();
  assert.equal((await unread.result()).status, "cancelled");

  const controller = new AbortController();
  const aborted = readText(session.run("count 1000 10", { signal: controller.signal }), () => controller.abort());
  await assert.rejects(aborted, { name: "AbortError" });
  assert.equal((await session.get()).activeTurn?.status, "running");
  await session.delete();
});

test("a generated call takes the SDK's client", async () => {
  const body = { contents: [{ role: "USER" as const, parts: [{ text: "hello" }] }] };
  assert.ok((await countTokens({ client: hearth.client, body, throwOnError: true })).data.totalTokens > 0);
  await assert.rejects(new Hearth({ url: server.url, token: "wrong" }).status(), { code: "unauthorized" });
});
