import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import {
  completeTurn,
  createChats,
  getAnswers,
  getButton,
  getChatTitles,
  getComposer,
  getMessages,
  getOpenChatId,
  openChat,
  openPage,
  sendMessage,
  triggerPoll,
  waitForAlert,
  waitForAnswerText,
  waitForIdle,
  waitForValue,
} from "./browser.ts";

const getEditor = (page: Page): Locator => page.getByLabel("Edited message");

async function typeEdit(page: Page, text: string): Promise<void> {
  await getButton(page, "Edit message").first().click();
  await getEditor(page).fill(text);
}

test("a message sent while the server is down survives a switch of chats", async (t) => {
  const { page, server, hearth } = await openPage(t);
  await createChats(hearth, ["other"]);
  await completeTurn(page, "first");
  await waitForValue(() => getChatTitles(page), ["first", "other"]);
  await server.shutDown();
  await sendMessage(page, "do not lose this");
  await openChat(page, "other");
  await server.restart();
  await waitForAlert(page, "2 chats were lost");
  await openChat(page, "first");
  await waitForValue(() => getComposer(page).inputValue(), "do not lose this");
});

test("the first message of a chat, sent while the server is down, survives a switch of chats", async (t) => {
  const { page, server, hearth } = await openPage(t);
  await createChats(hearth, ["other"]);
  await triggerPoll(page);
  const { promise: switched, resolve: markSwitched } = Promise.withResolvers<void>();
  await page.route("**/sessions/chat-*", (route) => switched.then(() => route.continue()));
  await sendMessage(page, "do not lose this");
  await openChat(page, "other");
  await waitForAnswerText(page, "Noted.");
  server.setReachable(false);
  markSwitched();
  await waitForAlert(page, "connection to Hearth");
  await getButton(page, "New chat").click();
  assert.equal(await getComposer(page).inputValue(), "do not lose this");
});

test("an edit sent while the server is unreachable is delivered after a switch of chats", async (t) => {
  const { page, server } = await openPage(t);
  await completeTurn(page, "say original");
  await typeEdit(page, "say edited");
  server.setReachable(false);
  await getButton(page, "Save and send").click();
  await waitForValue(() => getMessages(page), ["say edited"]);
  await getButton(page, "New chat").click();
  server.setReachable(true);
  await openChat(page, "say edited");
  await waitForValue(() => getAnswers(page), ["edited"]);
});

test("a rejected edit changes nothing and returns to its editor", async (t) => {
  const { page, hearth } = await openPage(t);
  for (const text of ["say one", "say two"]) await completeTurn(page, text);
  const session = hearth.session(getOpenChatId(page));
  const { history } = await session.get();
  const oversizedText = "word ".repeat(20_000);
  await typeEdit(page, oversizedText);
  await getButton(page, "Save and send").click();
  await waitForAlert(page, /tokens/);
  assert.deepEqual((await session.get()).history, history);
  assert.deepEqual(await getAnswers(page), ["one", "two"]);
  assert.equal(await getEditor(page).inputValue(), oversizedText);
});

test("an edit that is stopped before any output changes nothing and returns to its editor", async (t) => {
  const { page } = await openPage(t);
  await completeTurn(page, "say one");
  await typeEdit(page, "count 2 60000");
  await getButton(page, "Save and send").click();
  await getButton(page, "Stop").click();
  await waitForIdle(page);
  assert.deepEqual(await getAnswers(page), ["one"]);
  assert.equal(await getEditor(page).inputValue(), "count 2 60000");
});

test("a reload before an edit's first output shows the edited turn", async (t) => {
  const { page, hearth } = await openPage(t);
  await completeTurn(page, "say one");
  await typeEdit(page, "count 1 4000");
  await getButton(page, "Save and send").click();
  await waitForValue(async () => (await hearth.status()).sessions.turns, 1);
  await page.reload();
  await waitForValue(() => getAnswers(page), ["1"]);
  await waitForValue(() => getMessages(page), ["count 1 4000"]);
});

test("an open editor survives Escape during IME composition, a switch of chats and the loss of its turn", async (t) => {
  const { page, hearth } = await openPage(t);
  await completeTurn(page, "first");
  const session = hearth.session(getOpenChatId(page));
  await typeEdit(page, "にほんご");
  await getEditor(page).dispatchEvent("keydown", { key: "Escape", isComposing: true });
  assert.equal(await getEditor(page).inputValue(), "にほんご");
  await getButton(page, "New chat").click();
  await openChat(page, "first");
  assert.equal(await getEditor(page).inputValue(), "にほんご");
  await session.rewind((await session.get()).history[0].turnId as string);
  await triggerPoll(page);
  await waitForValue(() => getComposer(page).inputValue(), "にほんご");
});

test("Regenerate does not erase a turn that another client added since the last poll", async (t) => {
  const { page, hearth } = await openPage(t);
  await completeTurn(page, "say mine");
  await page.route("**/status", () => {}); // Suspends polling.
  await hearth.session(getOpenChatId(page)).run("say theirs").result();
  await getButton(page, "Regenerate").click();
  await waitForAlert(page, "changed elsewhere");
  assert.deepEqual(await getAnswers(page), ["mine", "theirs"]);
});

test("a suggestion does not overwrite the composer, and a reload with unsent text asks first", async (t) => {
  const { page } = await openPage(t);
  await getComposer(page).click();
  await getComposer(page).fill("unsent");
  await getButton(page, "Write a haiku about a fireplace").click();
  await waitForAnswerText(page, "haiku");
  assert.equal(await getComposer(page).inputValue(), "unsent");
  const dialogShown = page.waitForEvent("dialog");
  await page.evaluate(() => void setTimeout(() => location.reload()));
  const dialog = await dialogShown;
  assert.equal(dialog.type(), "beforeunload");
  await dialog.dismiss();
  assert.equal(await getComposer(page).inputValue(), "unsent");
});
