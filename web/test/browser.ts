import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, type TestContext } from "node:test";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { type Content, Hearth, randomId } from "../../sdk/typescript/src/index.ts";
import { findChromium } from "./chromium.ts";
import { type RestartableServer, type ServerOptions, startRestartableServer } from "./restartable-server.ts";

export { formatCountAnswer } from "../../sdk/typescript/test/server.ts";

let browser: Browser | undefined;
after(() => browser?.close());

export interface PageFixture {
  page: Page;
  server: RestartableServer;
  hearth: Hearth;
}

type Options = ServerOptions & { device?: BrowserContextOptions };

/** Starts a server and opens its signed-in link. A script error or a CSP violation fails the test. */
export async function openPage(t: TestContext, options: Options = {}): Promise<PageFixture> {
  const executablePath = findChromium();
  assert.ok(executablePath, "Chromium was not found. Run scripts/test-tools.sh chromium, or set HEARTH_TEST_CHROMIUM.");
  browser ??= await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking"],
  });
  const server = await startRestartableServer(options);
  const context = await browser.newContext(options.device);
  const errors: string[] = [];
  t.after(async () => {
    await context.close();
    await server.stop();
    assert.deepEqual(errors, []);
  });
  context.setDefaultTimeout(15_000);
  context.on("weberror", (error) => errors.push(String(error.error())));
  context.on("console", (line) => /Content Security|Trusted/.test(line.text()) && errors.push(line.text()));
  const page = await context.newPage();
  await page.goto(options.args?.includes("--no-auth") ? server.url : `${server.url}/#token=${server.token}`);
  await getComposer(page).waitFor();
  return { page, server, hearth: new Hearth(server) };
}

export const getComposer = (page: Page): Locator => page.locator("#message");
export const getButton = (page: Page | Locator, name: string): Locator =>
  page.getByRole("button", { name, exact: true });
export const getAnswers = (page: Page): Promise<string[]> => page.locator(".answer .markdown").allTextContents();
export const getChatTitles = (page: Page): Promise<string[]> => page.locator(".chats a").allTextContents();
export const getOpenChatId = (page: Page): string => new URL(page.url()).hash.replace("#chat=", "");

/** Waits until no turn is in progress. */
export const waitForIdle = (page: Page): Promise<void> => page.locator('.transcript[data-idle="true"]').waitFor();

export async function sendMessage(page: Page, text: string): Promise<void> {
  await getComposer(page).fill(text);
  await getComposer(page).press("Enter");
}

export async function completeTurn(page: Page, text: string): Promise<void> {
  await sendMessage(page, text);
  await waitForIdle(page);
}

/** Polls until `read` returns `expected`. */
export async function waitForValue<T>(read: () => T | Promise<T>, expected: T): Promise<void> {
  for (const deadline = Date.now() + 15_000; ;) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 25));
    }
  }
}

/** A history of `turnCount` turns, each answered in Markdown. */
export function generateHistory(turnCount: number): Content[] {
  const answer = "Here is **one** way:\n\n- measure it\n- change `one` thing\n\n```go\nfmt.Println(42)\n```";
  return Array.from({ length: turnCount }, (_, i): Content[] => [
    { role: "USER", parts: [{ text: `Question ${i + 1}` }] },
    { role: "MODEL", parts: [{ text: answer }] },
  ]).flat();
}

export const waitForAnswerText = (page: Page, text: string): Promise<void> =>
  page.locator(".markdown", { hasText: text }).waitFor();
export const waitForAlert = (page: Page, text: string | RegExp): Promise<void> =>
  page.getByRole("alert").filter({ hasText: text }).waitFor();
export const getMessages = (page: Page): Promise<string[]> => page.locator(".bubble").allTextContents();
export const getBadges = (page: Page): Promise<string[]> => page.locator(".badge").allTextContents();
export const openChat = (page: Page, title: string): Promise<void> => page.getByRole("link", { name: title }).click();
export const confirmDialog = (page: Page, label: string): Promise<void> =>
  getButton(page.getByRole("dialog"), label).click();

/** Makes the page poll now, as it does when its tab becomes visible. */
export async function triggerPoll(page: Page): Promise<void> {
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
}

/** Opens the same chat in a second tab, and waits for `text` in one of its answers. */
export async function duplicateTab(page: Page, text: string): Promise<Page> {
  const tab = await page.context().newPage();
  await tab.goto(page.url());
  await waitForAnswerText(tab, text);
  return tab;
}

/** Creates one session for each title, as another app would. */
export async function createChats(hearth: Hearth, titles: string[]): Promise<void> {
  for (const text of titles) {
    const history: Content[] = [
      { role: "USER", parts: [{ text }] },
      { role: "MODEL", parts: [{ text: "Noted." }] },
    ];
    await hearth.getOrCreateSession(randomId(), { history });
  }
}

export async function exportOpenChat(page: Page): Promise<string> {
  const [download] = await Promise.all([page.waitForEvent("download"), getButton(page, "Export chat").click()]);
  return readFile(await download.path(), "utf8");
}

export function importFile(page: Page, content: string | Buffer): Promise<void> {
  const file = { name: "chat.json", mimeType: "", buffer: Buffer.from(content) };
  return page.locator("input[type=file]").setInputFiles(file);
}
