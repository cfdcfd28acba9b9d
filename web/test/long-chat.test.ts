import assert from "node:assert/strict";
import { test } from "node:test";
import {
  formatCountAnswer,
  generateHistory,
  getAnswers,
  getComposer,
  openPage,
  waitForIdle,
  waitForValue,
} from "./browser.ts";

test("in a 500-turn chat, typing and streaming touch no earlier turn", async (t) => {
  const { page, server, hearth } = await openPage(t);
  await hearth.getOrCreateSession("long", { history: generateHistory(500) });
  await page.goto(`${server.url}/#chat=long`);
  const turns = page.locator(".turn");
  await waitForValue(() => turns.count(), 50);
  const isInViewport = (text: string): Promise<boolean> =>
    turns.getByText(text, { exact: true }).evaluate(async (element) => {
      for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame);
      const { top, bottom } = element.getBoundingClientRect();
      return top > 0 && bottom < innerHeight;
    });
  assert.ok(await isInViewport("Question 500"), "it opens at the end");
  await page.locator(".scroller").evaluate((scroller) => scroller.scrollTo(0, 0));
  await page.locator(".show-earlier").click();
  assert.ok(await isInViewport("Question 451"), "showing earlier turns keeps the scroll position");
  for (let shown = 150; shown <= 500; shown += 50) {
    await page.locator(".show-earlier").dispatchEvent("click");
    await waitForValue(() => turns.count(), shown);
  }
  const mutations = await page.evaluateHandle(() => {
    // The last of them is left out, because it gives up its Regenerate button.
    const earlier = new Set<Node | null>([...document.querySelectorAll(".turn")].slice(0, -1));
    const mutations = { all: 0, earlier: 0 };
    new MutationObserver((records) => {
      for (const { target, removedNodes } of records) {
        const turn = (target instanceof Element ? target : target.parentElement)?.closest(".turn") ?? null;
        mutations.all++;
        if ([turn, ...removedNodes].some((node) => earlier.has(node))) mutations.earlier++;
      }
    }).observe(document.body, { subtree: true, childList: true, attributes: true, characterData: true });
    return mutations;
  });
  await getComposer(page).pressSequentially("count 100 10");
  assert.ok((await mutations.jsonValue()).all <= 12, "more than one change to the page for each key");
  await getComposer(page).press("Enter");
  await waitForIdle(page);
  assert.equal((await getAnswers(page)).at(-1), formatCountAnswer(100));
  assert.ok(await isInViewport(formatCountAnswer(100)), "it follows the answer");
  const { all, earlier } = await mutations.jsonValue();
  assert.equal(earlier, 0);
  assert.ok(all > 12 && all < 200, `${all} changes to the page for 100 tokens`);
});
