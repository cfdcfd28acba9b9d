import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import type { Page } from "playwright-core";
import { getButton, openPage, sendMessage, waitForIdle } from "./browser.ts";

async function findViolations(page: Page): Promise<string[]> {
  await page.evaluate(axe.source);
  const results = await page.evaluate(() => (window as unknown as { axe: typeof axe }).axe.run({ preload: false }));
  return results.violations.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html)}`);
}

for (const [width, colorScheme] of [
  [360, "dark"],
  [1280, "light"],
] as const) {
  test(`at ${width} px, ${colorScheme}: it fits, works by keyboard and passes axe`, async (t) => {
    const { page } = await openPage(t, { device: { viewport: { width, height: 720 }, colorScheme } });
    const focusButtonByKeyboard = async (name: string): Promise<void> => {
      for (let pressCount = 0; pressCount < 40; pressCount++) {
        await page.keyboard.press("Shift+Tab");
        if ((await getButton(page, name).and(page.locator(":focus")).count()) > 0) return;
      }
      assert.fail(`the keyboard cannot reach ${name}`);
    };
    assert.deepEqual(await findViolations(page), []);
    await page.keyboard.type('call calculator {"expression":"1+1"}\n');
    await waitForIdle(page);
    await page.keyboard.type("count 5000 20\n");
    await page.getByText("1 2 3").waitFor();
    await page.keyboard.press("Escape");
    await waitForIdle(page);
    const wideText = "wide".repeat(60);
    await sendMessage(
      page,
      `say # Title\n\n${wideText}\n\n\`\`\`go\n${wideText}\n\`\`\`\n\n| a | b |\n|---|--:|\n| ${wideText} | 2 |`,
    );
    await waitForIdle(page);
    assert.match((await page.locator("[aria-live]").textContent()) ?? "", /Title/);
    assert.equal(await page.locator(".scroller").evaluate((e) => e.scrollWidth - e.clientWidth), 0);
    assert.deepEqual(await findViolations(page), []);

    if (width === 360) {
      await focusButtonByKeyboard("Open the list of chats");
      await page.keyboard.press("Enter");
      await page.getByRole("link", { name: /call calculator/ }).waitFor();
      assert.deepEqual(await findViolations(page), []);
      await page.keyboard.press("Escape");
    }
    await focusButtonByKeyboard("Delete chat");
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor();
    assert.deepEqual(await findViolations(page), []);
    await focusButtonByKeyboard("Delete");
    await page.keyboard.press("Enter");
    await page.getByText("What can I help with?").waitFor();
    await page.locator("#message:focus").waitFor();
  });
}
