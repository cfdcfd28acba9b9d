import assert from "node:assert/strict";
import { test } from "node:test";
import {
  completeTurn,
  confirmDialog,
  createChats,
  duplicateTab,
  getAnswers,
  getButton,
  getChatTitles,
  getComposer,
  getOpenChatId,
  openPage,
  triggerPoll,
  waitForAlert,
  waitForValue,
} from "./browser.ts";

for (const isReachable of [true, false]) {
  test(`with the server ${isReachable ? "up" : "down"}, sign-out clears every tab and deletes no session`, async (t) => {
    const { page, hearth, server } = await openPage(t);
    await createChats(hearth, ["another app"]);
    await completeTurn(page, "private");
    const otherTab = await duplicateTab(page, "private");
    await getComposer(otherTab).fill("private draft");
    server.setReachable(isReachable);
    await getButton(page, "Sign out").click();
    await confirmDialog(page, "Sign out");
    for (const tab of [page, otherTab]) {
      await getButton(tab, "Sign in").waitFor();
      assert.doesNotMatch(await tab.content(), /private/);
    }
    assert.equal(await page.evaluate(() => localStorage.length), 0);
    server.setReachable(true);
    assert.equal((await hearth.listSessions()).length, 2);

    await page.getByLabel("Token").fill("wrong");
    await getButton(page, "Sign in").click();
    await waitForAlert(page, "did not accept that token");
    await page.getByLabel("Token").fill(` ${server.token} `);
    await getButton(page, "Sign in").click();
    await waitForValue(() => getChatTitles(otherTab), ["private", "another app"]);
    assert.equal(await getComposer(otherTab).inputValue(), "");
  });
}

test("a link with a stale token does not sign the tab out", async (t) => {
  const { page, server } = await openPage(t);
  await completeTurn(page, "say kept");
  await page.goto(`${server.url}/#token=stale`);
  await waitForAlert(page, "did not accept that token");
  await completeTurn(page, "say again");
  assert.deepEqual(await getAnswers(page), ["kept", "again"]);
  const newTab = await page.context().newPage();
  await newTab.goto(`${server.url}/#token=stale`);
  await waitForValue(() => getChatTitles(newTab), ["say kept"]);
});

for (const action of ["Delete chat", "Delete all chats", "another app's DELETE"]) {
  test(`after ${action}, the chat leaves every tab, and unsent text is kept`, async (t) => {
    const { page, hearth } = await openPage(t);
    await createChats(hearth, ["another app"]);
    await completeTurn(page, "private");
    const otherTab = await duplicateTab(page, "private");
    await getComposer(otherTab).fill("unsent");
    if (action === "another app's DELETE") {
      await hearth.deleteSession(getOpenChatId(page));
      await Promise.all([page, otherTab].map(triggerPoll));
    } else {
      await otherTab.route("**/status", () => {}); // Suspends polling, as in a hidden tab.
      await getButton(page, action).click();
      await confirmDialog(page, action === "Delete chat" ? "Delete" : "Delete 2 chats");
    }
    for (const tab of [page, otherTab]) {
      await tab.getByText("What can I help with?").waitFor();
      assert.doesNotMatch(await tab.content(), /private|evicted/);
    }
    assert.equal(await getComposer(otherTab).inputValue(), "unsent");
    const titles = (await hearth.listSessions()).map(({ title }) => title).filter(Boolean);
    assert.deepEqual(titles, action === "Delete all chats" ? [] : ["another app"]);
  });
}

test("an evicted chat that is then deleted leaves the page too", async (t) => {
  const { page, hearth } = await openPage(t, { args: ["--max-sessions=1"] });
  await completeTurn(page, "private");
  await hearth.getOrCreateSession("newer");
  await triggerPoll(page);
  await getButton(page, "Restore from this page").waitFor();
  await hearth.clearAllSessions();
  await triggerPoll(page);
  await page.getByText("What can I help with?").waitFor();
  assert.doesNotMatch(await page.content(), /private/);
});
