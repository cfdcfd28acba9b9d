import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { type ClientTool, type FunctionResponse, Hearth, type HearthSession, type Run } from "../src/index.ts";
import { type Server, startServer } from "./server.ts";

let server: Server;
let hearth: Hearth;
before(async () => {
  server = await startServer();
  hearth = new Hearth(server);
});
after(() => server.stop());

const refundMessage = 'call refund {"id":7}';
const createRefundTool = (run: ClientTool["run"], needsApproval = false): ClientTool => ({
  name: "refund",
  parameters: { type: "object", properties: { id: { type: "integer" } } },
  needsApproval,
  run,
});
const waitForever = (): Promise<never> => new Promise(() => {});

async function getFunctionResponse(session: HearthSession): Promise<FunctionResponse> {
  const { history } = await session.get();
  const response = history.flatMap(({ parts }) => parts).find((part) => part.functionResponse)?.functionResponse;
  assert.ok(response);
  return response;
}

/** Reads `run` up to its first call, stops reading, and returns the turn's id. */
async function readUntilCall(run: Run): Promise<string> {
  let turnId = "";
  for await (const event of run) {
    if (event.type === "turn_started") turnId = event.turnId;
    if (event.type === "function_call") break;
  }
  return turnId;
}

test("a result that is returned after the reader has stopped is still posted", { timeout: 10_000 }, async () => {
  const result = Promise.withResolvers<unknown>();
  const session = await hearth.getOrCreateSession("late", { tools: [createRefundTool(() => result.promise)] });
  const turnId = await readUntilCall(session.run(refundMessage));
  result.resolve({ refunded: true });
  assert.equal((await hearth.session("late").rejoin(turnId).result()).text, 'Result: {"refunded":true}');
});

test("cancel records a call that awaits approval as not executed, and a later approval runs nothing", async () => {
  const approval = Promise.withResolvers<boolean>();
  const tools = [createRefundTool(() => assert.fail("the tool ran"), true)];
  const session = await hearth.getOrCreateSession("unapproved", { tools, approve: () => approval.promise });
  const run = session.run(refundMessage);
  for await (const event of run) {
    if (event.type !== "function_call") continue;
    const cancellation = run.cancel();
    approval.resolve(true);
    await cancellation;
  }
  assert.partialDeepStrictEqual((await getFunctionResponse(session)).response, { executed: false });
});

test("cancel records a running call's outcome as unknown", async () => {
  const session = await hearth.getOrCreateSession("running", { tools: [createRefundTool(waitForever)] });
  const run = session.run(refundMessage);
  for await (const event of run) if (event.type === "function_call") await run.cancel();
  assert.partialDeepStrictEqual((await getFunctionResponse(session)).response, { error: "outcome_unknown" });
});

test("a call for which the app has no function is recorded as not executed", async () => {
  await hearth.getOrCreateSession("missing", { tools: [createRefundTool(waitForever)] });
  const session = hearth.session("missing");
  await session.run(refundMessage).result();
  assert.partialDeepStrictEqual(await getFunctionResponse(session), { isError: true, response: { executed: false } });
});

test("observe, and rejoin without the tool, neither run nor approve another client's call", async () => {
  const approval = Promise.withResolvers<boolean>();
  const tools = [createRefundTool(() => "refunded", true)];
  const owner = await hearth.getOrCreateSession("observed", { tools, approve: () => approval.promise });
  let handlerCallCount = 0;
  const countCall = (): boolean => ++handlerCallCount < 0;
  for await (const event of owner.run(refundMessage)) {
    if (event.type !== "function_call") continue;
    const turnId = (await owner.get()).activeTurn?.turnId as string;
    await readUntilCall(hearth.session("observed", { approve: countCall }).rejoin(turnId));
    const observer = hearth.session("observed", { tools: [createRefundTool(countCall)], approve: countCall });
    await readUntilCall(observer.observe(turnId));
    approval.resolve(true);
  }
  assert.equal(handlerCallCount, 0);
  assert.equal((await getFunctionResponse(owner)).response, "refunded");
});

test("an integer beyond 2^53 keeps its digits in arguments, results and history", async () => {
  const tools = [createRefundTool(({ id }) => ({ id, path: `/orders/${id}` }))];
  const session = await hearth.getOrCreateSession("digits", { tools });
  const { text } = await session.run('call refund {"id":9007199254740993}').result();
  const expected = '{"id":9007199254740993,"path":"/orders/9007199254740993"}';
  assert.equal(text, `Result: ${expected}`);
  assert.equal(JSON.stringify((await getFunctionResponse(session)).response), expected);
});
