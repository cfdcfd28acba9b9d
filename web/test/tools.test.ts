import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import {
  completeTurn,
  confirmDialog,
  getAnswers,
  getBadges,
  getButton,
  getOpenChatId,
  openPage,
  sendMessage,
  waitForAnswerText,
  waitForIdle,
  waitForValue,
} from "./browser.ts";

const mcpServerPath = fileURLToPath(new URL("mcp-server.ts", import.meta.url));
const shopAgent = JSON.stringify({
  mcpServers: { shop: { command: process.execPath, args: [mcpServerPath], tools: ["refund"] } },
});

test("the page runs its own", async (t) => {
  const { page } = await openPage(t);
  await completeTurn(page, 'call calculator {"expression":"6*7"}');
  await completeTurn(page, 'call clock {"timeZone":"Asia/Tokyo"}');
  const [sum, time] = await getAnswers(page);
  assert.equal(sum, 'Result: {"result":42}');
  assert.match(time, /\d\d:\d\d:\d\d GMT\+9/);
  await page.reload();
  await waitForValue(() => getBadges(page), ["Done", "Done"]);
});

test("approval: a call waits, also across a reload, and runs only if approved", async (t) => {
  const agent = `tools:
  - name: calculator
    description: Work out a sum.
    needsApproval: true
    parameters: {type: object, properties: {expression: {type: string}}}
`;
  const { page, hearth } = await openPage(t, { agent });
  await sendMessage(page, 'call calculator {"expression":"6*7"}');
  await getButton(page, "Refuse").click();
  await waitForIdle(page);
  await sendMessage(page, 'call calculator {"expression":"6*7"}');
  await getButton(page, "Approve").waitFor();
  await page.reload();
  await getButton(page, "Approve").waitFor();
  const session = await hearth.session(getOpenChatId(page)).get();
  assert.equal(session.activeTurn?.status, "waiting");
  assert.equal(session.tools?.[0].name, "clock");
  await getButton(page, "Approve").click();
  await waitForIdle(page);
  const [denied, approved] = await getAnswers(page);
  assert.doesNotMatch(denied, /42/);
  assert.equal(approved, 'Result: {"result":42}');
  assert.deepEqual(await getBadges(page), ["Did not run", "Done"]);
});

test("after Stop, a card tells a call that did not run from one that ran and one whose outcome is unknown", async (t) => {
  const { page, hearth } = await openPage(t, { agent: shopAgent });
  await sendMessage(page, 'call refund {"order":1}');
  await getButton(page, "Approve").waitFor();
  await getButton(page, "Stop").click();
  await waitForIdle(page);
  for (const delayMs of [1500, 60_000]) {
    await sendMessage(page, `call refund {"order":2,"delayMs":${delayMs}}`);
    await getButton(page, "Approve").click();
    await waitForValue(async () => (await hearth.session(getOpenChatId(page)).get()).activeTurn?.status, "running");
    await page.keyboard.press("Escape");
    await waitForIdle(page);
  }
  const expected = ["Did not run", "Done", "Outcome unknown"];
  assert.deepEqual(await getBadges(page), expected);
  await page.reload();
  await waitForValue(() => getBadges(page), expected);
});

test("regenerating a turn that ran a tool needs a confirmation that names the call", async (t) => {
  const { page, hearth } = await openPage(t, { agent: shopAgent });
  await sendMessage(page, 'call refund {"order":7}');
  await getButton(page, "Approve").click();
  await waitForIdle(page);
  const session = hearth.session(getOpenChatId(page));
  const { history } = await session.get();
  await getButton(page, "Regenerate").click();
  await page.getByRole("dialog").getByText('refund {"order":7}').waitFor();
  await confirmDialog(page, "Cancel");
  assert.deepEqual((await session.get()).history, history);

  await getButton(page, "Regenerate").click();
  await confirmDialog(page, "Replace");
  await getButton(page, "Refuse").click();
  await waitForIdle(page);
  assert.deepEqual(await getBadges(page), ["Did not run"]);
  await getButton(page, "Regenerate").click(); // A denied call needs no confirmation.
  await getButton(page, "Approve").waitFor();
});

test("the page only observes another app's call, even to a tool with the name of one of its own", async (t) => {
  const { page, hearth, server } = await openPage(t);
  const result = Promise.withResolvers<string>();
  const tools = [{ name: "clock", run: () => result.promise }];
  const session = await hearth.getOrCreateSession("other-app", { tools });
  const finished = session.run("call clock {}").result();
  await page.goto(`${server.url}/#chat=other-app`);
  await waitForValue(() => getBadges(page), ["Running"]);
  result.resolve("from the app");
  assert.match((await finished).text, /from the app/);
  await waitForAnswerText(page, "from the app");
});

test("a warning is shown in its turn", async (t) => {
  const agent = JSON.stringify({
    mcpServers: { broken: { command: process.execPath, args: ["-e", "process.exit(1)"], tools: ["refund"] } },
  });
  const { page } = await openPage(t, { agent });
  await completeTurn(page, "hello");
  await page
    .locator(".turn")
    .getByText(/Warning:.*broken/)
    .waitFor();
});

test("the page runs its tool for a chat that the user has left", async (t) => {
  const { page, hearth } = await openPage(t);
  await completeTurn(page, "say first");
  const session = hearth.session(getOpenChatId(page));
  const { promise: switched, resolve: markSwitched } = Promise.withResolvers<void>();
  await page.route("**/turns", (route) => switched.then(() => route.continue()));
  await sendMessage(page, 'call calculator {"expression":"6*7"}');
  await getButton(page, "New chat").click();
  markSwitched();
  await waitForValue(async () => (await session.get()).history.at(-1)?.parts[0].text, 'Result: {"result":42}');
});
