import {
  type FunctionCallEvent,
  HearthError,
  type HearthSession,
  type Problem,
  type Run,
  type Session,
  type SessionRequest,
  type SessionSummary,
} from "@hearth/client";
import { batch, computed, signal } from "@preact/signals";
import { pageTools } from "../tools/index.ts";
import { Approvals } from "./approvals.ts";
import type { Connection } from "./connection.ts";
import { DraftSender } from "./draft-sender.ts";
import { buildHistory, groupTurns } from "./history.ts";
import type { LossReason } from "./loss-tracker.ts";
import { generateChatId, isPageSession, SessionSetup } from "./session-setup.ts";
import { applyEvent, type ChatTurn, getAnswerText, hasOutput } from "./turn.ts";
import { TurnList } from "./turn-list.ts";
import { UnsentText } from "./unsent-text.ts";

/** What a chat needs from the application. */
export interface ChatHost {
  readonly connection: Connection;
  onHistoryChange(chat: Chat): void;
  onSessionNotFound(chat: Chat, problem: Problem | undefined): void;
  reportError(error: unknown): void;
  /** Sends `text` to screen readers. */
  announceText(text: string): void;
}

interface TurnStream {
  controller: AbortController;
  run?: Run;
  isStopRequested?: boolean;
}

/** One chat and its session. It outlives navigation, but in the background holds a stream only to run a page tool. */
export class Chat {
  readonly id: string;
  readonly unsent = new UnsentText();
  readonly approvals = new Approvals();
  readonly #turnList = new TurnList();
  /** An active turn is last. */
  readonly turns = this.#turnList.all;
  readonly droppedTurnCount = signal(0);
  /** No turn has started, so the session can be created or closed without loss. */
  readonly isNew = signal(false);
  readonly isLoaded = signal(false);
  /** Set while the server does not have the session. */
  readonly lossReason = signal<LossReason | undefined>(undefined);
  readonly isBusy = computed(() => this.#turnList.active.value !== undefined);
  readonly isEmpty = computed(() => this.turns.value.length === 0);
  readonly canSend = computed(() => this.isLoaded.value && !this.isBusy.value && !this.lossReason.value);
  readonly title = computed(
    () => this.turns.value[0]?.message.slice(0, 80) || (this.lossReason.value ? "Chat not found" : "New chat"),
  );

  readonly #host: ChatHost;
  readonly #setup: SessionSetup;
  readonly #draftSender = new DraftSender((text) => this.#sendDraft(text));
  #visibility: "open" | "background" | "disposed" = "background";
  #lastSession: Session | undefined;
  #stream: TurnStream | undefined;
  /** The id of the last turn that this tab started. */
  #startedTurnId: string | undefined;
  /** Incremented by each read and each local change, so that a stale read is discarded. */
  #generation = 0;
  /** A stream failure triggers a poll, which rejoins. The delay keeps a persistent failure from looping. */
  #rejoinNotBefore = 0;

  /** Without `id`, it is a new chat. */
  constructor(host: ChatHost, id?: string) {
    this.#host = host;
    this.id = id ?? generateChatId();
    this.#setup = new SessionSetup(host.connection, this.id);
    this.isNew.value = id === undefined;
    this.isLoaded.value = id === undefined;
  }

  /** Whether this tab holds text that the server does not have. */
  get hasUnsavedText(): boolean {
    const active = this.#turnList.active.value;
    const isUncommitted = active && (!active.id || (active.replaceTurnId && !hasOutput(active)));
    return Boolean(this.unsent.text || isUncommitted || (this.lossReason.value && !this.isEmpty.value));
  }

  /** Returns everything that the page holds of the chat, as a document that `PUT` imports. */
  buildDocument(): SessionRequest {
    const { agent, title, metadata, instructions, tools, createdAt } = this.#lastSession ?? {};
    return { agent, title, metadata, instructions, tools, createdAt, history: buildHistory(this.turns.value) };
  }

  open(): void {
    this.#visibility = "open";
    void this.sync();
  }

  /** Releases the stream; the turn continues. A message that is in flight is delivered first. */
  moveToBackground(): void {
    this.#visibility = "background";
    if (this.#turnList.active.value?.id) this.#abortStream();
    this.closeUnusedSession();
  }

  closeUnusedSession(): void {
    if (this.isNew.value && !this.isBusy.value) this.#setup.closeUnusedSession();
  }

  /** Ends all activity. Returns the typed text that never reached the server. */
  dispose(): string {
    this.closeUnusedSession();
    this.#visibility = "disposed";
    this.#abortStream();
    if (!this.#turnList.active.value?.id) this.#endActiveTurn();
    return this.unsent.text;
  }

  markLost(reason: LossReason): void {
    this.#abortStream();
    batch(() => {
      this.#endActiveTurn();
      this.lossReason.value = reason;
      this.isLoaded.value = true;
    });
  }

  /** Calls `sync` if the session's entry in the server's list, or its absence, suggests a change. */
  syncIfStale(summary: SessionSummary | undefined): void {
    const isOpen = this.#visibility === "open";
    // A lost session is read again too, because it may since have been deleted or restored.
    const isStale =
      !summary ||
      this.lossReason.value ||
      this.isBusy.value ||
      (isOpen && (summary.busy || summary.updatedAt !== this.#lastSession?.updatedAt));
    if (isStale) void this.sync();
  }

  /** Reads the session, and rejoins its active turn. It never rejects. */
  async sync(): Promise<void> {
    if (this.isNew.value || this.#stream || this.#visibility === "disposed") return;
    const generation = ++this.#generation;
    try {
      const session = await this.#getSession().get();
      if (generation !== this.#generation) return;
      this.#applySession(session);
      this.#rejoinActiveTurn(session);
    } catch (error) {
      if (generation !== this.#generation) return;
      if (this.#turnList.active.value?.status) this.#endActiveTurn();
      // The page has a banner for each of these two.
      if (HearthError.is(error, "connection_failed") || HearthError.is(error, "unauthorized")) return;
      this.#handleError(error);
    }
  }

  setComposerText(text: string): void {
    this.unsent.composer.value = text;
    if (this.canSend.value) void this.#draftSender.enqueueDraft(text);
  }

  sendComposerText(): void {
    const text = this.unsent.composer.value;
    if (!text.trim() || !this.canSend.value) return;
    this.unsent.composer.value = "";
    this.sendMessage(text);
  }

  /** Starts a turn. With `replaceTurnId`, it atomically replaces that turn and all later ones. */
  sendMessage(text: string, replaceTurnId?: string): void {
    if (!this.canSend.value) return;
    this.#draftSender.clearQueue();
    batch(() => {
      if (replaceTurnId) this.unsent.closeEditor(replaceTurnId);
      this.#turnList.active.value = { id: "", message: text, items: [], replaceTurnId };
    });
    void this.#streamTurn(async (signal) => {
      await this.#setup.prepareForTurn(this.isNew.value);
      signal.throwIfAborted();
      return this.#getSession().run({ text, replaceTurnId }, { signal });
    }, performance.now());
  }

  stopTurn(): void {
    const stream = this.#stream;
    if (!stream) return;
    stream.isStopRequested = true;
    if (this.#host.connection.isOffline.value && !this.#turnList.active.value?.id) {
      this.#abortStream();
      this.#endActiveTurn();
      return;
    }
    stream.run?.cancel().catch((error: unknown) => stream.controller.signal.aborted || this.#handleError(error));
  }

  /** Copies the chat up to and including a turn, and returns the copy's id. */
  async forkAtTurn(turnId: string): Promise<string> {
    const copy = await this.#getSession().fork(generateChatId());
    const turns = groupTurns((await copy.get()).history);
    const index = turns.findIndex(({ id }) => id === turnId);
    if (index < 0) {
      await copy.delete();
      throw new Error("That answer is no longer in this chat, so it cannot be forked.");
    }
    if (index + 1 < turns.length) await copy.rewind(turns[index + 1].id);
    return copy.id;
  }

  #getSession(tools = pageTools): HearthSession {
    const approve = ({ callId, name }: FunctionCallEvent, signal: AbortSignal): Promise<boolean> => {
      if (this.#visibility !== "open") {
        this.#abortStream(); // The call stays open on the server until the user returns.
        return Promise.resolve(false);
      }
      this.#host.announceText(`The assistant asks to use ${name}. Approve or refuse.`);
      return this.approvals.requestApproval(callId, signal);
    };
    return this.#host.connection.hearth.session(this.id, { tools, approve });
  }

  #applySession(session: Session): void {
    this.#lastSession = session;
    batch(() => {
      const discardedTurn = this.#turnList.applySession(session);
      this.#recoverText(discardedTurn);
      if (discardedTurn?.error) this.#host.reportError(new Error(discardedTurn.error.detail));
      this.droppedTurnCount.value = session.droppedTurns;
      this.isLoaded.value = true;
      this.lossReason.value = undefined;
    });
  }

  #rejoinActiveTurn({ activeTurn }: Session): void {
    const turnId = this.#turnList.active.value?.id;
    if (!turnId || Date.now() < this.#rejoinNotBefore) return;
    // In another app's session, a client call belongs to that app even if the page has a tool of the same name.
    const tools = isPageSession(this.id) || turnId === this.#startedTurnId ? pageTools : [];
    const awaitsPageTool = activeTurn?.pendingCalls.some(
      (call) => !call.needsApproval && tools.some(({ name }) => name === call.name),
    );
    if (this.#visibility !== "open" && !awaitsPageTool) return;
    void this.#streamTurn(async (signal) => this.#getSession(tools).rejoin(turnId, { signal }));
  }

  /** Applies a run's events to the active turn, then reads the resulting history. `sentAt` is absent on a rejoin. */
  async #streamTurn(createRun: (signal: AbortSignal) => Promise<Run>, sentAt?: number): Promise<void> {
    const stream: TurnStream = { controller: new AbortController() };
    const { signal } = stream.controller;
    this.#stream = stream;
    this.#generation++;
    try {
      stream.run = await createRun(signal);
      if (stream.isStopRequested) this.stopTurn();
      await this.#readEvents(stream.run, sentAt);
    } catch (error) {
      if (!signal.aborted) this.#handleStreamError(error);
    }
    if (signal.aborted) return;
    this.#stream = undefined;
    await this.sync();
    if (this.#visibility === "disposed") return;
    this.#host.onHistoryChange(this);
    if (this.unsent.composer.value) this.setComposerText(this.unsent.composer.value);
  }

  async #readEvents(run: Run, sentAt: number | undefined): Promise<void> {
    const { active } = this.#turnList;
    for await (const event of run) {
      const previous = active.value as ChatTurn;
      const turn = applyEvent(previous, event);
      if (sentAt && turn.items.some(({ kind }) => kind !== "warning")) turn.firstTokenMs ??= performance.now() - sentAt;
      active.value = turn;
      if (!turn.message && hasOutput(turn) && !hasOutput(previous)) await this.#loadActiveMessage();
      if (event.type === "compacted") this.droppedTurnCount.value = event.droppedTurns;
      if (event.type === "turn_finished") {
        this.#host.announceText(turn.error?.detail ?? (turn.status === "cancelled" ? "Stopped." : getAnswerText(turn)));
      }
      if (event.type === "turn_started" && sentAt) {
        this.#startedTurnId = turn.id;
        this.isNew.value = false;
        this.#host.onHistoryChange(this);
      }
      // A rejoin in the background continues, because it is there to run the page's tools.
      if (this.#visibility !== "open" && sentAt) this.#abortStream();
    }
  }

  /** The message of a replacing turn enters history only with its first output, so a rejoin may start without it. */
  async #loadActiveMessage(): Promise<void> {
    const { history } = await this.#getSession().get();
    const active = this.#turnList.active.value;
    const message = groupTurns(history).find(({ id }) => id === active?.id)?.message;
    if (active && message) this.#turnList.active.value = { ...active, message };
  }

  #handleStreamError(error: unknown): void {
    const active = this.#turnList.active.value;
    if (active?.status) return; // The turn has its own error.
    if (active?.id) {
      this.#rejoinNotBefore = Date.now() + 1000;
      // The next sync finds out what became of the turn.
      if (["connection_failed", "events_gone", "turn_not_found"].some((code) => HearthError.is(error, code))) return;
    } else {
      this.#endActiveTurn();
    }
    this.#handleError(error);
  }

  #abortStream(): void {
    this.#generation++;
    this.#stream?.controller.abort();
    this.#stream = undefined;
  }

  #endActiveTurn(): void {
    batch(() => this.#recoverText(this.#turnList.endActiveTurn()));
  }

  /** Returns the message of `discardedTurn` to where it was typed, and the text of orphaned editors to the composer. */
  #recoverText(discardedTurn: ChatTurn | undefined): void {
    if (discardedTurn) {
      const { message, replaceTurnId } = discardedTurn;
      const original = this.turns.value.find(({ id }) => id === replaceTurnId);
      if (!original) this.unsent.prependText(message);
      else if (message && message !== original.message) this.unsent.openEditor(original.id, original.message, message);
    }
    this.unsent.closeOrphanedEditors((turnId) => this.#turnList.hasTurn(turnId));
  }

  #handleError(error: unknown): void {
    if (this.#visibility === "disposed") return;
    if (!HearthError.is(error, "session_not_found")) this.#host.reportError(error);
    else if (this.isNew.value)
      this.#host.reportError(new Error("The server lost the new chat. Send the message again."));
    else this.#host.onSessionNotFound(this, (error as HearthError).problem);
  }

  /** A draft only reduces latency, so its failure matters only if it shows that the session is gone. */
  async #sendDraft(text: string): Promise<void> {
    const isSendable = (): boolean => this.canSend.value && this.#visibility === "open";
    try {
      if (!isSendable()) return;
      const hasSession = await this.#setup.prepareForDraft(this.isNew.value);
      if (hasSession && isSendable()) await this.#getSession().draft(text);
    } catch (error) {
      if (HearthError.is(error, "session_not_found")) await this.sync();
    }
  }
}
