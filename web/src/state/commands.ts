// The user's commands on chats. Each one reports its own failure, and each irreversible one asks for confirmation.
import { HearthError, parseJson, type SessionRequest } from "@hearth/client";
import type { App } from "./app.ts";
import type { Chat } from "./chat.ts";
import { readChatFile, saveChatFile } from "./files.ts";
import { formatCount, formatList, truncateText } from "./format.ts";
import { generateChatId, isPageSession } from "./session-setup.ts";
import { type CallItem, findExecutedCalls, getItemOutcome } from "./turn.ts";

async function runCommand(app: App, command: () => Promise<void>): Promise<void> {
  try {
    await command();
  } catch (error) {
    app.reportError(error);
  }
}

export function confirmDeleteChat(app: App, id: string, title: string, onDeleted: () => void): void {
  app.confirmation.value = {
    title: "Delete this chat?",
    detail: `“${title}” will be erased from the server and from every tab. This cannot be undone.`,
    confirmLabel: "Delete",
    onConfirm: () =>
      runCommand(app, async () => {
        await app.connection.hearth.deleteSession(id);
        app.updateAllTabs({ type: "chatDeleted", id });
        app.announceText("Chat deleted.");
        onDeleted();
      }),
  };
}

export function confirmDeleteAllChats(app: App, onDeleted?: () => void): Promise<void> {
  return runCommand(app, async () => {
    const sessions = await app.connection.hearth.listSessions();
    // A session of the page without a turn only holds a draft.
    const chats = sessions.filter(({ id, turnCount, busy }) => !isPageSession(id) || turnCount > 0 || busy);
    const lostChats = app.localChats.value.filter((chat) => chat.lossReason.value);
    const total = formatCount(chats.length + lostChats.length, "chat");
    const otherAppCount = chats.filter(({ id }) => !isPageSession(id)).length;
    const otherApps = otherAppCount > 0 ? `, including ${otherAppCount} from other apps` : "";
    app.confirmation.value = {
      title: "Delete all chats?",
      detail: `This erases ${total}${otherApps}. It cannot be undone, so first export any that you want to keep.`,
      confirmLabel: `Delete ${total}`,
      onConfirm: () =>
        runCommand(app, async () => {
          await app.connection.hearth.clearAllSessions();
          app.updateAllTabs({ type: "allChatsDeleted" });
          onDeleted?.();
        }),
    };
  });
}

export function confirmSignOut(app: App): void {
  app.confirmation.value = {
    title: "Sign out?",
    detail: "Every tab forgets the token and all text, including unsent messages. Nothing is deleted from the server.",
    confirmLabel: "Sign out",
    onConfirm: () => app.updateAllTabs({ type: "signedOut" }),
  };
}

function describeCall(item: CallItem): string {
  const description = `${item.call.name} ${truncateText(JSON.stringify(item.call.args), 100)}`;
  return getItemOutcome(item) === "unknown" ? `${description} (outcome unknown)` : description;
}

/** Edit and regenerate: sends `text` in place of turn `turnId` and all later turns. */
export async function replaceTurn(app: App, chat: Chat, turnId: string, text: string): Promise<void> {
  const lastShownId = chat.turns.value.at(-1)?.id;
  const sendIfUnchanged = async (): Promise<void> => {
    // Another client may have added turns that the user has not seen.
    await chat.sync();
    const lastId = chat.turns.value.at(-1)?.id;
    if (lastId === "") return; // A double click: the first click's turn is being sent.
    if (lastId === lastShownId) chat.sendMessage(text, turnId);
    else app.notice.value = "This chat has changed elsewhere, so nothing was replaced. Review it and try again.";
  };
  const turns = chat.turns.value;
  const calls = findExecutedCalls(turns.slice(turns.findIndex(({ id }) => id === turnId)));
  if (calls.length === 0) return sendIfUnchanged();
  app.confirmation.value = {
    title: "Replace an answer that used a tool?",
    detail:
      `This erases the record of ${formatList(calls.map(describeCall))}. ` +
      "What a tool did is not undone, and the new answer may do it again.",
    confirmLabel: "Replace",
    onConfirm: sendIfUnchanged,
  };
}

export function forkChat(app: App, chat: Chat, turnId: string): Promise<void> {
  return runCommand(app, async () => {
    app.navigateToChat(await chat.forkAtTurn(turnId));
    app.notice.value = "This is the fork. The original chat is still in the list.";
    await app.connection.poll();
  });
}

/** Saves the server's export. If that is unavailable, saves the page's copy, unless the chat was deleted. */
export async function exportChat(app: App, chat: Chat): Promise<void> {
  try {
    saveChatFile(chat.id, await app.connection.hearth.session(chat.id).export());
  } catch (error) {
    const problem = error instanceof HearthError ? error.problem : undefined;
    if (problem?.code === "session_not_found" && !chat.isNew.value) app.onSessionNotFound(chat, problem);
    if (problem?.reason !== "deleted") saveChatFile(chat.id, JSON.stringify(chat.buildDocument()));
  }
}

/** Imports `json` as session `id`. If the server rejects its agent or its tools, imports the rest and returns a notice. */
async function importDocument(app: App, id: string, json: string): Promise<string> {
  const { hearth } = app.connection;
  try {
    await hearth.importSession(id, json);
    return "";
  } catch (error) {
    if (HearthError.is(error, "agent_not_found")) {
      const { agent, ...document } = parseJson(json) as SessionRequest;
      if (agent === undefined) throw error;
      const toolsNotice = await importDocument(app, id, JSON.stringify(document));
      return `The chat was imported for the default agent. ${(error as HearthError).message} ${toolsNotice}`.trim();
    }
    if (!HearthError.is(error, "invalid_tool") && !HearthError.is(error, "tools_unsupported")) throw error;
    await hearth.importSession(id, { ...(parseJson(json) as object), tools: undefined });
    return `The chat was imported without its tool declarations. ${(error as HearthError).message}`;
  }
}

export function importChat(app: App, file: File): Promise<void> {
  return runCommand(app, async () => {
    const id = generateChatId();
    const notice = await importDocument(app, id, await readChatFile(file));
    app.navigateToChat(id);
    app.notice.value = notice;
    await app.connection.poll();
  });
}

/** Recreates a lost chat's session, under the same id, from the page's copy. */
export function restoreChat(app: App, chat: Chat): Promise<void> {
  return runCommand(app, async () => {
    await chat.sync(); // The chat may have been deleted or restored since the last poll.
    if (chat !== app.openChat.value || !chat.lossReason.value) return;
    app.notice.value = await importDocument(app, chat.id, JSON.stringify(chat.buildDocument()));
    await chat.sync();
    await app.connection.poll();
  });
}
