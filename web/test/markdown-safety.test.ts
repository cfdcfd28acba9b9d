import assert from "node:assert/strict";
import { test } from "node:test";
import { completeTurn, openPage } from "./browser.ts";

test("malicious Markdown runs nothing and fetches nothing", async (t) => {
  const { page, server } = await openPage(t);
  const requested: string[] = [];
  page.on("request", (request) => requested.push(request.url()));
  const image = `${server.url}/injected.png`;
  const malicious = [
    '<img src=injected onerror="window.ran=1">',
    "<script>window.ran=1</script>",
    `Inline <iframe src="${image}"></iframe> too.`,
    "[a](javascript:window.ran=1) [b](JaVa&#83;cript:window.ran=1) [c](data:text/html,x) <javascript:window.ran=1>",
    `![remote](${image})`,
    "```html\n<b>code</b> &amp;\n```",
    "**bold** &copy; 1 < 2 & `a<b`",
  ];
  await completeTurn(page, `say ${malicious.join("\n\n")}`);
  const answer = page.locator(".markdown");
  assert.equal(await page.locator(".turn :is(img, script, iframe, b, [onerror])").count(), 0);
  assert.deepEqual(await answer.locator("a").evaluateAll((all) => all.map((a) => a.getAttribute("href"))), [image]);
  assert.ok((await answer.textContent())?.startsWith(malicious.slice(0, 3).join("")));
  assert.equal(await answer.locator("pre").textContent(), "<b>code</b> &amp;");
  assert.equal(await answer.locator("p:has(strong)").textContent(), "bold © 1 < 2 & a<b");
  assert.equal(await page.evaluate(() => "ran" in window), false);
  assert.deepEqual(
    requested.filter((url) => url.includes("injected")),
    [],
  );
});
