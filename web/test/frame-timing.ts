// Measures the figures in docs/page.md. It asserts no time, so `npm test` leaves it out.
import { test } from "node:test";
import { generateHistory, getComposer, openPage, waitForIdle, waitForValue } from "./browser.ts";

function formatPercentiles(times: number[]): string {
  const getPercentile = (fraction: number): string =>
    times.sort((a, b) => a - b)[Math.ceil(times.length * fraction) - 1].toFixed(1);
  return `median ${getPercentile(0.5)} ms, 95th percentile ${getPercentile(0.95)} ms, longest ${getPercentile(1)} ms, of ${times.length}`;
}

for (const shown of [50, 500]) {
  test(`a 500-turn chat with ${shown} turns on the page`, async (t) => {
    const { page, server, hearth } = await openPage(t);
    await hearth.getOrCreateSession("long", { history: generateHistory(500) });
    await page.goto(`${server.url}/#chat=long`);
    for (let turns = 50; turns <= shown; turns += 50) {
      await waitForValue(() => page.locator(".turn").count(), turns);
      if (turns < shown) await page.locator(".show-earlier").dispatchEvent("click");
    }
    await page.locator(".turn").last().scrollIntoViewIfNeeded();

    const keys = await page.evaluateHandle(() => {
      const times: number[] = [];
      // A task queued from an animation frame runs once that frame has been rendered.
      addEventListener("keydown", ({ timeStamp }) =>
        requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - timeStamp))),
      );
      return times;
    });
    await getComposer(page).pressSequentially("typing ".repeat(15), { delay: 60 });
    t.diagnostic(`key to frame: ${formatPercentiles(await keys.jsonValue())}`);

    await getComposer(page).fill("count 500 10");
    const frames = await page.evaluateHandle(() => {
      const times: number[] = [];
      const recordFrame = (last: number): number =>
        requestAnimationFrame((now) => {
          times.push(now - last);
          recordFrame(now);
        });
      requestAnimationFrame(recordFrame);
      return times;
    });
    await getComposer(page).press("Enter");
    await waitForIdle(page);
    t.diagnostic(`frame to frame: ${formatPercentiles(await frames.jsonValue())}`);
  });
}
