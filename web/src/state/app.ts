import { HearthError, type Problem, type SessionSummary, type Status } from "@hearth/client";
import { batch, computed, signal } from "@preact/signals";
import { Chat, type ChatHost } from "./chat.ts";
import { Connection } from "./connection.ts";
import { LossTracker, type MissingChat } from "./loss-tracker.ts";
import { getRouteChatId, getRouteToken, pushRoute, replaceRoute } from "./route.ts";
import { readStorage, writeStorage } from "./storage.ts";

/** An irreversible action that waits for the user's confirmation. */
export interface Confirmation {
  title: string;
  detail: string;
  confirmLabel: string;
  onConfirm(): void;
}

/** What one tab tells the others. Unlike a poll, it also reaches hidden tabs and works while the server is down. */
type TabMessage =
  | { type: "signedIn"; token: string }
  | { type: "signedOut" }
  | { type: "chatDeleted"; id: string }
  | { type: "allChatsDeleted" };

/** The chats that this tab holds, which one is open, and their consistency with the server and with other tabs. */
export class App implements ChatHost {
  readonly losses = new LossTracker();
  readonly connection: Connection = new Connection({
    onSessions: (sessions, status, isCurrent) => this.#applySessions(sessions, status, isCurrent),
    onTokenAccepted: (token) => this.#channel.postMessage({ type: "signedIn", token } satisfies TabMessage),
    onError: (error) => this.reportError(error),
  });
  /** Absent until the server has accepted the token, and after sign-out. */
  readonly openChat = signal<Chat | undefined>(undefined);
  /** The server's sessions that have a turn, most recently changed first. */
  readonly listedChats = signal<SessionSummary[]>([]);
  /** The chats that this tab has opened. Each is kept, so that its text survives navigation, eviction and restart. */
  readonly #chats = signal<Chat[]>([]);
  /** The chats that exist only in this tab. */
  readonly localChats = computed(() => {
    const listedIds = new Set(this.listedChats.value.map(({ id }) => id));
    const isOpenNewChat = (chat: Chat): boolean => chat.isNew.value && chat === this.openChat.value;
    return this.#chats.value.filter((chat) => !listedIds.has(chat.id) && !isOpenNewChat(chat) && chat.hasUnsavedText);
  });
  readonly notice = signal("");
  readonly announcement = signal("");
  readonly confirmation = signal<Confirmation | undefined>(undefined);
  readonly showsTimings = signal(readStorage("hearth.timings") !== "");
  readonly #channel = new BroadcastChannel("hearth");

  constructor() {
    addEventListener("hashchange", () => this.#applyRoute());
    addEventListener("pagehide", () => this.openChat.value?.closeUnusedSession());
    addEventListener("beforeunload", (event) => this.hasUnsavedText && event.preventDefault());
    document.addEventListener("visibilitychange", () => document.hidden || this.connection.poll());
    this.#channel.addEventListener("message", ({ data }) => this.#applyTabMessage(data));
    if (getRouteToken()) this.#applyRoute();
    else void this.connection.poll();
  }

  get hasUnsavedText(): boolean {
    return this.#chats.value.some((chat) => chat.hasUnsavedText);
  }

  signIn(token: string): void {
    this.notice.value = "";
    this.connection.signIn(token);
  }

  /** Applies a sign-out or a completed deletion to this tab and to every other. */
  updateAllTabs(message: Exclude<TabMessage, { type: "signedIn" }>): void {
    this.#channel.postMessage(message);
    this.#applyTabMessage(message);
  }

  /** Opens the chat `id`, or a new chat. */
  navigateToChat(id?: string): void {
    pushRoute(id);
    this.#applyRoute();
  }

  /** Removes every trace of the matching chats from this tab. Their unsent text moves to a new chat. */
  removeChats(isRemoved: (id: string) => boolean): void {
    const removedChats = this.#chats.value.filter((chat) => !chat.isNew.value && isRemoved(chat.id));
    const isListed = this.listedChats.value.some(({ id }) => isRemoved(id));
    batch(() => {
      this.losses.forgetChats(isRemoved);
      if (removedChats.length === 0 && !isListed) return;
      this.listedChats.value = this.listedChats.value.filter(({ id }) => !isRemoved(id));
      this.#chats.value = this.#chats.value.filter((chat) => !removedChats.includes(chat));
      // Either may quote a removed chat.
      this.confirmation.value = undefined;
      this.announcement.value = "";
      const unsentTexts = removedChats.map((chat) => chat.dispose()).filter(Boolean);
      for (const text of unsentTexts) this.#getNewChat().unsent.prependText(text);
      if (!removedChats.some((chat) => chat === this.openChat.value)) return;
      this.openChat.value = undefined;
      replaceRoute(undefined);
      this.#applyRoute();
    });
  }

  setShowsTimings(isShown: boolean): void {
    this.showsTimings.value = isShown;
    writeStorage("hearth.timings", isShown ? "on" : "");
  }

  onHistoryChange(chat: Chat): void {
    if (chat === this.openChat.value && !chat.isNew.value) replaceRoute(chat.id);
    void this.connection.poll();
  }

  onSessionNotFound(chat: Chat, problem: Problem | undefined): void {
    this.#handleMissingChat(chat.id, this.losses.getReason(chat.id, problem));
  }

  reportError(error: unknown): void {
    // The poll that fails in the same way shows the sign-in form.
    if (HearthError.is(error, "unauthorized")) void this.connection.poll();
    else this.notice.value = error instanceof Error ? error.message : String(error);
  }

  announceText(text: string): void {
    this.announcement.value = text;
  }

  async #applySessions(sessions: SessionSummary[], { instanceId }: Status, isCurrent: () => boolean): Promise<void> {
    const missingChats = await this.losses.findMissingChats(this.connection.hearth, sessions, instanceId);
    if (!isCurrent()) return;
    const listedChats = sessions
      .filter(({ turnCount, busy }) => turnCount > 0 || busy)
      .sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt));
    const deletedIds = new Set(missingChats.filter(({ reason }) => reason === "deleted").map(({ id }) => id));
    batch(() => {
      if (deletedIds.size > 0) this.#removeDeletedChats((id) => deletedIds.has(id));
      for (const { id, reason } of missingChats) if (reason !== "deleted") this.#handleMissingChat(id, reason);
      this.losses.recordChats(listedChats, missingChats, instanceId);
      this.listedChats.value = listedChats;
    });
    const summaries = new Map(sessions.map((summary) => [summary.id, summary]));
    for (const chat of this.#chats.value) chat.syncIfStale(summaries.get(chat.id));
    if (!this.openChat.value) this.#applyRoute();
  }

  #handleMissingChat(id: string, reason: MissingChat["reason"]): void {
    if (reason === "deleted") this.#removeDeletedChats((chatId) => chatId === id);
    else this.#chats.value.find((chat) => chat.id === id && !chat.isNew.value)?.markLost(reason);
  }

  #removeDeletedChats(isDeleted: (id: string) => boolean): void {
    const previousChat = this.openChat.value;
    this.removeChats(isDeleted);
    if (previousChat !== this.openChat.value) this.notice.value = "The chat was deleted.";
  }

  #applyTabMessage(message: TabMessage): void {
    if (message.type === "signedIn") {
      this.signIn(message.token);
    } else if (message.type === "signedOut") {
      this.#signOut();
    } else {
      this.#removeDeletedChats((id) => message.type === "allChatsDeleted" || id === message.id);
      void this.connection.poll();
    }
  }

  #signOut(): void {
    replaceRoute(undefined);
    batch(() => {
      for (const chat of this.#chats.value) chat.dispose();
      this.connection.signOut();
      this.losses.forgetChats(() => true);
      this.#chats.value = [];
      this.listedChats.value = [];
      this.openChat.value = undefined;
      this.confirmation.value = undefined;
      this.notice.value = "";
      this.announcement.value = "";
    });
  }

  /** Opens the chat that the URL names. A token is removed from the URL at once, and the open chat stays open. */
  #applyRoute(): void {
    const token = getRouteToken();
    const id = getRouteChatId();
    const previousChat = this.openChat.value;
    if (token) {
      replaceRoute(id ?? (previousChat?.isNew.value ? undefined : previousChat?.id));
      this.signIn(token);
      if (!id) return;
    }
    if (!this.connection.status.value) return;
    const chat = id ? this.#getChat(id) : this.#getNewChat();
    if (chat === previousChat) return;
    batch(() => {
      this.openChat.value = chat;
      chat.open();
      if (!previousChat) return;
      this.notice.value = "";
      previousChat.moveToBackground();
      if (!previousChat.isEmpty.value || previousChat.hasUnsavedText) return;
      previousChat.dispose();
      this.#chats.value = this.#chats.value.filter((other) => other !== previousChat);
    });
  }

  #getChat(id: string): Chat {
    return this.#chats.value.find((chat) => chat.id === id) ?? this.#createChat(id);
  }

  #getNewChat(): Chat {
    return this.#chats.value.findLast((chat) => chat.isNew.value && !chat.isBusy.value) ?? this.#createChat();
  }

  #createChat(id?: string): Chat {
    const chat = new Chat(this, id);
    this.#chats.value = [...this.#chats.value, chat];
    return chat;
  }
}
