import assert from "node:assert/strict";
import { test } from "node:test";
import {
  completeTurn,
  createChats,
  exportOpenChat,
  getAnswers,
  getBadges,
  getButton,
  getChatTitles,
  getComposer,
  getMessages,
  getOpenChatId,
  openPage,
  sendMessage,
  triggerPoll,
  waitForAlert,
  waitForAnswerText,
  waitForIdle,
  waitForValue,
} from "./browser.ts";

test("a restart is announced with the number of chats, the cause and what to do", async (t) => {
  const { page, server, hearth } = await openPage(t);
  await createChats(
    hearth,
    Array.from({ length: 30 }, (_, index) => `Topic ${index + 1}`),
  );
  await triggerPoll(page);
  await waitForValue(async () => (await getChatTitles(page)).length, 30);
  await server.restart();
  await triggerPoll(page);
  await waitForAlert(page, /30 chats were lost when Hearth restarted: “Topic 30”.* and 25 more.*import the file/);
  await getButton(page, "Dismiss lost chats").click();
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("two evictions between polls are both named, and a deletion is not reported as one", async (t) => {
  const { page, hearth } = await openPage(t, { args: ["--max-sessions=3"] });
  await createChats(hearth, ["alpha", "beta", "gamma"]);
  await triggerPoll(page);
  await waitForValue(() => getChatTitles(page), ["gamma", "beta", "alpha"]);
  await hearth.deleteSession((await hearth.listSessions())[0].id);
  await createChats(hearth, ["x", "y", "z"]);
  await triggerPoll(page);
  await waitForAlert(page, /2 chats were evicted.*--max-sessions/);
  const text = (await page.getByRole("alert").textContent()) ?? "";
  assert.deepEqual(text.match(/alpha|beta|gamma/g)?.sort(), ["alpha", "beta"]);
});

test("an eviction or a restart while the page is closed is announced at the next load", async (t) => {
  const { page, server, hearth } = await openPage(t, { args: ["--max-sessions=1"] });
  await completeTurn(page, "first");
  await waitForValue(() => getChatTitles(page), ["first"]);
  await page.goto("about:blank");
  await createChats(hearth, ["second"]);
  await page.goto(server.url);
  await waitForAlert(page, /1 chat was evicted.*last changed/);
  await page.goto("about:blank");
  await server.restart();
  await page.goto(server.url);
  await waitForAlert(page, "1 chat was lost when Hearth restarted");
});

test("typing in a new chat evicts nothing, even if the server filled up since the last poll", async (t) => {
  const { page, hearth } = await openPage(t, { args: ["--max-sessions=3"] });
  await createChats(hearth, ["a", "b", "c"]);
  await getButton(page, "New chat").click();
  await getComposer(page).pressSequentially("hello", { delay: 100 });
  await triggerPoll(page);
  await waitForValue(() => getChatTitles(page), ["c", "b", "a"]);
  assert.equal((await hearth.status()).sessions.evictions, 0);
});

for (const isGraceful of [false, true]) {
  test(`after a ${isGraceful ? "shutdown" : "crash"} in mid-answer, Restore keeps everything on the page`, async (t) => {
    const { page, server, hearth } = await openPage(t);
    await completeTurn(page, 'call calculator {"expression":"6*7"}');
    await sendMessage(page, "count 5000 20");
    await waitForAnswerText(page, "1 2 3");
    await getComposer(page).fill("follow-up");
    await server.shutDown(isGraceful);
    await server.restart();
    await waitForAlert(page, /no longer on the server.*restarted/);
    const shownAnswers = await getAnswers(page);
    await getButton(page, "Restore from this page").click();
    await waitForIdle(page);
    const { history } = await hearth.session(getOpenChatId(page)).get();
    assert.deepEqual(
      history.slice(-2).map(({ parts }) => parts[0].text),
      ["count 5000 20", shownAnswers[1]],
    );
    await getButton(page, "Send").click();
    await waitForValue(() => getAnswers(page), [...shownAnswers, "You said: follow-up (message 3)"]);
  });
}

test("Restore keeps the agent, the title and the metadata", async (t) => {
  const args = [`--agent=${import.meta.dirname}/fixtures/default-agent.yaml`];
  const { page, server, hearth } = await openPage(t, { args, agent: "name: second" });
  const expected = { agent: "second", title: "Trip", metadata: { order: 7 } };
  const session = await hearth.getOrCreateSession("trip", expected);
  await session.run("say hello").result();
  await page.goto(`${server.url}/#chat=trip`);
  await waitForAnswerText(page, "hello");
  await server.restart();
  await triggerPoll(page);
  await getButton(page, "Restore from this page").click();
  await waitForValue(async () => (await hearth.listSessions()).length, 1);
  const { agent, title, metadata } = await session.get();
  assert.deepEqual({ agent, title, metadata }, expected);
});

test("Restore uses the default agent if the chat's agent no longer exists", async (t) => {
  const { page, server } = await openPage(t, { agent: "instructions: Be brief." }); // Each start gives it a random name.
  await completeTurn(page, "say kept");
  await page.reload();
  await waitForAnswerText(page, "kept");
  await server.restart();
  await triggerPoll(page);
  await getButton(page, "Restore from this page").click();
  await page.getByText("The chat was imported for the default agent.").waitFor();
  await completeTurn(page, "next");
  await waitForAnswerText(page, "next (message 2)");
});

test("a restart before the first output returns the question to the composer", async (t) => {
  const { page, server } = await openPage(t);
  await sendMessage(page, "count 2 60000");
  await page.waitForURL(/#chat=/);
  await server.restart();
  await getButton(page, "Start a new chat").click();
  await waitForIdle(page);
  assert.equal(await getComposer(page).inputValue(), "count 2 60000");
});

test("a call that a restart left without a result is restored with an unknown outcome", async (t) => {
  const agent = JSON.stringify({ tools: [{ name: "clock", description: "Get the time.", needsApproval: true }] });
  const { page, server } = await openPage(t, { agent });
  await sendMessage(page, "call clock {}");
  await getButton(page, "Approve").waitFor();
  await server.restart();
  await getButton(page, "Restore from this page").click();
  await waitForIdle(page);
  await page.reload();
  await waitForValue(() => getBadges(page), ["Outcome unknown"]);
});

test("a restart with another token keeps the open chat, which can be exported and restored", async (t) => {
  const { page, server } = await openPage(t);
  await completeTurn(page, "say kept");
  await getComposer(page).fill("unsent");
  await server.restart("another-token-0123456789");
  await triggerPoll(page);
  await getButton(page, "Sign in").waitFor();
  assert.deepEqual(await getAnswers(page), ["kept"]);
  assert.match(await exportOpenChat(page), /say kept/);
  await page.goto(`${server.url}/#token=${server.token}`);
  await getButton(page, "Restore from this page").click();
  await getButton(page, "Send").click();
  await waitForValue(() => getMessages(page), ["say kept", "unsent"]);
  await waitForAnswerText(page, "unsent (message 2)");
});
