import assert from "node:assert/strict";
import { test } from "node:test";
import type { Content } from "../../sdk/typescript/src/index.ts";
import { completeTurn, getAnswers, openPage, waitForValue } from "./browser.ts";

const createHistory = (answers: string[]): Content[] =>
  answers.flatMap((text): Content[] => [
    { role: "USER", parts: [{ text: "Question" }] },
    { role: "MODEL", parts: [{ text }] },
  ]);

test("prose, arithmetic and code that resemble Markdown are shown as written", async (t) => {
  const { page, hearth, server } = await openPage(t);
  const literals = [
    "3~4 days, or 5~6",
    "~5 or ~6~7",
    "2*3*4 and a*b + c*d and (1+2)*(3+4)*5 and 2**3**2",
    "Edit __init__.py",
    "Call handlers[i](event)",
    "[1]: Smith",
  ];
  const table = "| a |\n|---|\n| x | y |";
  const formatted =
    "~~old~~ **bold**s *it* 这是**重点**内容\n\n| a | b |\n|---|---|\n| x \\| y | z |\n\n1. one\n3. three";
  await hearth.getOrCreateSession("text", { history: createHistory([...literals, table, formatted]) });
  await page.goto(`${server.url}/#chat=text`);
  await waitForValue(async () => (await getAnswers(page)).slice(0, -1), [...literals, table.replaceAll("\n", "")]);
  const markup = await page.locator(".markdown :is(del, strong, em, td)").allTextContents();
  assert.deepEqual(markup, ["old", "bold", "it", "重点", "x | y", "z"]);
  assert.equal(await page.locator(".markdown li").last().getAttribute("value"), "3");
});

test("after a reload, a turn still shows its error or its length limit", async (t) => {
  const { page, hearth, server } = await openPage(t);
  const history = createHistory(["Truncated"]);
  history[1] = { ...history[1], status: "completed", finishReason: "length" };
  const session = await hearth.getOrCreateSession("reasons", { history });
  await page.goto(`${server.url}/#chat=reasons`);
  await page.getByText("The answer reached its length limit.").waitFor();
  await completeTurn(page, "fail");
  const detail = (await session.get()).history.at(-1)?.error?.detail;
  assert.ok(detail);
  await page.reload();
  await page.locator(".turn").getByText(detail).waitFor();
});

test("events and parts of an unknown type do not break a chat", async (t) => {
  const { page } = await openPage(t);
  await page.route(/\/sessions\/chat-\w+(\/turns)?$/, async (route) => {
    const response = await route.fetch();
    const body = (await response.text())
      .replace("\n\n", '\n\nevent: future\ndata: {"type":"future","text":"hidden"}\n\n')
      .replaceAll('"parts":[{', '"parts":[{"future":{}},{');
    await route.fulfill({ status: response.status(), contentType: response.headers()["content-type"], body });
  });
  await completeTurn(page, "say intact");
  assert.deepEqual(await getAnswers(page), ["intact"]);
  await page.reload();
  await waitForValue(() => getAnswers(page), ["intact"]);
});
