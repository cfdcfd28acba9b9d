import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  completeTurn,
  formatCountAnswer,
  generateHistory,
  getAnswers,
  getButton,
  getChatTitles,
  getComposer,
  getOpenChatId,
  openPage,
  sendMessage,
  waitForAlert,
  waitForAnswerText,
  waitForIdle,
  waitForValue,
} from "./browser.ts";

describe("a turn", () => {
  test("chat: the list follows the latest change, and nothing said is stored", async (t) => {
    const { page, server } = await openPage(t);
    assert.equal(new URL(page.url()).hash, "");
    await completeTurn(page, "first");
    await completeTurn(page, "second");
    assert.deepEqual(await getAnswers(page), ["You said: first (message 1)", "You said: second (message 2)"]);
    await getButton(page, "Show timings").click();
    await page
      .getByText(/First token in \d+ ms · \d+ of \d+ prompt tokens cached/)
      .last()
      .waitFor();

    await getComposer(page).fill("unsent");
    await getButton(page, "New chat").click();
    await completeTurn(page, "other");
    await waitForValue(() => getChatTitles(page), ["other", "first"]);
    await page.getByRole("link", { name: "first" }).click();
    await waitForValue(() => getComposer(page).inputValue(), "unsent");
    await completeTurn(page, "third");
    await waitForValue(() => getChatTitles(page), ["first", "other"]);
    const stored = await page.evaluate(() => ({ ...localStorage, ...sessionStorage }));
    assert.deepEqual(Object.keys(stored).sort(), ["hearth.chats", "hearth.timings", "hearth.token"]);
    assert.equal(stored["hearth.token"], server.token);
    assert.doesNotMatch(JSON.stringify(stored), /first|second|third|other|unsent/);
  });

  test("a reload in mid-answer loses and doubles nothing", async (t) => {
    const { page } = await openPage(t);
    await sendMessage(page, "count 150 25");
    await waitForAnswerText(page, "1 2 3");
    await page.reload();
    await getButton(page, "Stop").waitFor();
    await waitForIdle(page);
    assert.deepEqual(await getAnswers(page), [formatCountAnswer(150)]);
    assert.equal(await page.locator(".bubble").count(), 1);
  });

  test("a turn that another client starts appears by itself", async (t) => {
    const { page, hearth } = await openPage(t);
    await completeTurn(page, "say mine");
    const otherClientTurn = hearth.session(getOpenChatId(page)).run("count 300 20").result();
    await waitForValue(() => getAnswers(page), ["mine", formatCountAnswer(300)]);
    await otherClientTurn;
  });

  test("stop keeps what was shown", async (t) => {
    const { page, hearth } = await openPage(t);
    await sendMessage(page, "count 5000 20");
    await waitForAnswerText(page, "1 2 3");
    await getButton(page, "Stop").click();
    await waitForIdle(page);
    const kept = (await hearth.session(getOpenChatId(page)).get()).history[1];
    assert.equal(kept.status, "cancelled");
    assert.deepEqual(await getAnswers(page), [kept.parts[0].text]);
    assert.equal(await page.locator(".finish-note").textContent(), "Stopped");
  });

  test("a rejected message returns to the composer, and a failed answer says so", async (t) => {
    const { page } = await openPage(t);
    const long = "word ".repeat(20_000);
    await completeTurn(page, long);
    await waitForAlert(page, /tokens/);
    assert.equal(await getComposer(page).inputValue(), long);
    await completeTurn(page, "fail");
    assert.deepEqual(await getAnswers(page), ["Oh"]);
    assert.ok(await page.locator('[data-status="failed"] .finish-note').textContent());
  });

  test("drafts go one at a time, and an abandoned one leaves no session", async (t) => {
    const { page, hearth } = await openPage(t);
    const drafts: string[] = [];
    const { promise: released, resolve: release } = Promise.withResolvers<void>();
    await page.route("**/draft", async (route) => {
      drafts.push(route.request().postDataJSON().text);
      await released;
      await route.continue();
    });
    await getComposer(page).press("h");
    await waitForValue(() => drafts, ["h"]);
    await getComposer(page).pressSequentially("ello");
    release();
    await waitForValue(() => drafts, ["h", "hello"]);
    assert.equal((await hearth.listSessions()).length, 1);
    await page.reload();
    await waitForValue(() => hearth.listSessions(), []);
  });

  test("a download shows its progress", async (t) => {
    const { page, hearth } = await openPage(t);
    const status = await hearth.status();
    status.model = { ...status.model, state: "downloading", download: { what: "model", done: 32e7, total: 128e7 } };
    await page.route("**/status", (route) => route.fulfill({ json: status }));
    await page.reload();
    await page.getByText("320 of 1,280 MB").waitFor();
    status.model.download = { what: "conversion", done: 1e9, total: 4e9 };
    await page.locator(".banner", { hasText: /Converting the model.*25%/ }).waitFor();
    await page.unroute("**/status");
    await page.getByRole("progressbar").waitFor({ state: "detached" });
  });

  test("a marker shows where the model's memory begins", async (t) => {
    const { page, hearth, server } = await openPage(t, { args: ["--context-size=1024"] });
    const session = await hearth.getOrCreateSession("long", { history: generateHistory(45) });
    await page.goto(`${server.url}/#chat=long`);
    await page.getByText("Question 45").waitFor();
    await completeTurn(page, "more");
    const { droppedTurns } = await session.get();
    assert.ok(droppedTurns > 0);
    assert.equal(await page.locator(".context-start + .turn .bubble").textContent(), `Question ${droppedTurns + 1}`);
  });
});

describe("a chat's lifecycle", () => {
  test("edit, regenerate and fork", async (t) => {
    const { page, hearth } = await openPage(t);
    for (const text of ["one", "two", "three"]) await completeTurn(page, text);
    const original = hearth.session(getOpenChatId(page));
    await getButton(page, "Edit message").nth(1).click();
    await page.getByLabel("Edited message").fill("deux");
    await getButton(page, "Save and send").click();
    await waitForAnswerText(page, "deux");
    await waitForIdle(page);
    const expectedAnswers = ["You said: one (message 1)", "You said: deux (message 2)"];
    assert.deepEqual(await getAnswers(page), expectedAnswers);

    const { history } = await original.get();
    await getButton(page, "Regenerate").click();
    await waitForValue(async () => (await original.get()).history[2].turnId !== history[2].turnId, true);
    await waitForIdle(page);
    assert.deepEqual(await getAnswers(page), expectedAnswers);

    await getButton(page, "Fork from here").first().click();
    await waitForValue(() => getAnswers(page), [expectedAnswers[0]]);
    assert.notEqual(getOpenChatId(page), original.id);
    await waitForValue(() => getChatTitles(page), ["one", "one"]);
    assert.equal((await original.get()).history.length, 4);
  });

  test("an evicted chat says so, and can be restored", async (t) => {
    const { page, hearth } = await openPage(t, { args: ["--max-sessions=1"] });
    await completeTurn(page, "first");
    await hearth.getOrCreateSession("newcomer");
    await getComposer(page).fill("second");
    await waitForAlert(page, "This chat is no longer on the server");
    await getButton(page, "Restore from this page").click();
    await getButton(page, "Send").click();
    await waitForValue(() => getAnswers(page), ["You said: first (message 1)", "You said: second (message 2)"]);

    await waitForIdle(page);
    await getButton(page, "New chat").click();
    await completeTurn(page, "third");
    await waitForAlert(page, /1 chat was evicted.*“first”/);
  });

  test("with --no-auth there is no sign-in", async (t) => {
    const { page } = await openPage(t, { args: ["--no-auth"] });
    await completeTurn(page, "hello");
    await getButton(page, "Delete all chats").click();
    await getButton(page.getByRole("dialog"), "Delete 1 chat").click();
    await page.getByText("What can I help with?").waitFor();
    assert.deepEqual(await getChatTitles(page), []);
  });
});
