import assert from "node:assert/strict";
import { test } from "node:test";
import { completeTurn, formatCountAnswer, getAnswers, openPage, waitForValue } from "./browser.ts";

test("7 tabs on idle sessions hold no stream, so none blocks", async (t) => {
  const { page, server, hearth } = await openPage(t);
  const tabs = [page];
  while (tabs.length < 7) tabs.push(await page.context().newPage());
  for (const [i, tab] of tabs.entries()) {
    await tab.goto(server.url);
    await completeTurn(tab, `say tab ${i}`);
  }
  await waitForValue(async () => (await hearth.status()).sessions.readers, 0);
  for (const [i, tab] of tabs.entries()) {
    await completeTurn(tab, "say again");
    assert.deepEqual(await getAnswers(tab), [`tab ${i}`, "again"]);
  }
});

test("a plain EventSource gets the whole turn and stops by itself", async (t) => {
  const { page, server, hearth } = await openPage(t);
  const session = await hearth.getOrCreateSession("plain");
  for await (const _ of session.run("count 100 20")) break;
  const turnId = (await session.get()).activeTurn?.turnId;
  const seen = await page.evaluate(
    (url) =>
      new Promise((resolve) => {
        const source = new EventSource(url);
        const seen = { text: "", turn_started: 0, turn_finished: 0 };
        source.addEventListener("turn_started", () => seen.turn_started++);
        source.addEventListener("turn_finished", () => seen.turn_finished++);
        source.addEventListener("text_message", ({ data }) => {
          const { text, isPartial } = JSON.parse(data);
          if (isPartial) seen.text += text;
        });
        source.onerror = () => source.readyState === EventSource.CLOSED && resolve(seen);
        setTimeout(() => resolve("still open"), 30_000);
      }),
    `/sessions/plain/turns/${turnId}/events?access_token=${server.token}`,
  );
  assert.deepEqual(seen, { text: formatCountAnswer(100), turn_started: 1, turn_finished: 1 });
});
