import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  completeTurn,
  confirmDialog,
  exportOpenChat,
  getAnswers,
  getButton,
  getChatTitles,
  getMessages,
  getOpenChatId,
  importFile,
  openPage,
  sendMessage,
  waitForAlert,
  waitForAnswerText,
  waitForValue,
} from "./browser.ts";

test("export, delete in mid-answer, and import", async (t) => {
  const { page, hearth } = await openPage(t);
  await completeTurn(page, 'call calculator {"expression":"6*7"}');
  await sendMessage(page, "count 5000 20");
  await waitForAnswerText(page, "1 2 3");
  const exported = await exportOpenChat(page);
  await getButton(page, "Delete chat").click();
  await confirmDialog(page, "Delete");
  await page.getByText("What can I help with?").waitFor();
  assert.deepEqual(await hearth.listSessions(), []);
  assert.deepEqual(await getChatTitles(page), []);

  await importFile(page, `\uFEFF${exported}\r\n`);
  await waitForValue(() => getMessages(page), ['call calculator {"expression":"6*7"}', "count 5000 20"]);
  assert.deepEqual(await getAnswers(page), ['Result: {"result":42}']);
});

test("an export imports whole: digits, key order, tools, instructions and timestamps", async (t) => {
  const { page, hearth, server } = await openPage(t);
  const args = '{"order":9007199254740993,"price":1.10,"2":0,"1":0}';
  await hearth.importSession(
    "original",
    `{"instructions":"Be brief.","tools":[{"name":"refund"}],"history":[
      {"role":"USER","parts":[{"text":"Refund it"}]},
      {"role":"MODEL","parts":[{"functionCall":{"callId":"c1","name":"refund","args":${args}}}]},
      {"role":"USER","parts":[{"functionResponse":{"callId":"c1","name":"refund","response":true}}]},
      {"role":"MODEL","parts":[{"text":"Refunded."}]}]}`,
  );
  await page.goto(`${server.url}/#chat=original`);
  await page.locator(".tool summary", { hasText: "9007199254740993" }).waitFor();
  const exported = await exportOpenChat(page);
  assert.ok(exported.includes(args));
  await importFile(page, exported);
  await waitForValue(() => getOpenChatId(page) !== "original", true);
  assert.equal((await exportOpenChat(page)).replace(getOpenChatId(page), "original"), exported);
});

test("a file exported by the page of version 0.1.0 imports whole, also as a bare history", async (t) => {
  const { page, hearth } = await openPage(t);
  const file = await readFile(new URL("fixtures/export-v1.json", import.meta.url), "utf8");
  const expected = JSON.parse(file);
  await importFile(page, file);
  await waitForValue(() => getAnswers(page), ["Café 🧭 menu", 'Result: {"result":42}', "Oh", "1 2 3 4"]);
  const firstId = getOpenChatId(page);
  const { instructions, history } = await hearth.session(firstId).get();
  assert.equal(history.length, expected.history.length);
  assert.partialDeepStrictEqual({ instructions, history }, expected);
  await importFile(page, JSON.stringify(expected.history, null, 2));
  await waitForValue(() => getOpenChatId(page) !== firstId, true);
  assert.deepEqual((await hearth.session(getOpenChatId(page)).get()).history, history);
  await completeTurn(page, "more");
  assert.equal((await getAnswers(page)).at(-1), "You said: more (message 5)");
});

test("a chat whose tools clash with the agent file's is imported without them, with a notice", async (t) => {
  const { page } = await openPage(t, { agent: JSON.stringify({ tools: [{ name: "clock", description: "Time." }] }) });
  const history = [
    { role: "USER", parts: [{ text: "Hi" }] },
    { role: "MODEL", parts: [{ text: "Hello" }] },
  ];
  await importFile(page, JSON.stringify({ tools: [{ name: "clock" }], history }));
  await waitForAlert(page, "without its tool declarations");
  await waitForAnswerText(page, "Hello");
});

test("an invalid file is rejected with its cause", async (t) => {
  const { page, hearth } = await openPage(t);
  const json = '[{"role":"USER","parts":[{"text":"café"}]},{"role":"MODEL","parts":[{"text":"Oui"}]}]';
  await importFile(page, Buffer.from(json, "latin1"));
  await waitForAlert(page, "chat.json is not UTF-8");
  await importFile(page, "not a chat");
  await waitForAlert(page, "chat.json is not JSON");
  await importFile(page, "null");
  await waitForAlert(page, 'has no "history"');
  await importFile(page, '{"history":[{"role":"ROBOT","parts":[]}]}');
  await waitForAlert(page, "role");
  assert.deepEqual(await hearth.listSessions(), []);
});
