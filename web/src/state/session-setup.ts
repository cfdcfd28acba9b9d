import { HearthError, randomId, type Status } from "@hearth/client";
import { pageTools } from "../tools/index.ts";
import type { Connection } from "./connection.ts";

const chatIdPrefix = "chat-";
export const generateChatId = (): string => chatIdPrefix + randomId();

/** Whether the page created the session. It declares its tools only on those. */
export const isPageSession = (id: string): boolean => id.startsWith(chatIdPrefix);

/** Half of each limit is left as a margin for sessions that other clients create concurrently. */
function hasSpareCapacity({ sessions: { count, maxCount, bytes, maxBytes } }: Status): boolean {
  return count < maxCount / 2 && bytes < maxBytes / 2;
}

/** Creates a chat's session and declares the page's tools on it. Operations run one at a time, in call order. */
export class SessionSetup {
  readonly #connection: Connection;
  readonly #id: string;
  #lastOperation: Promise<unknown> = Promise.resolve();
  #isCreated = false;
  #areToolsDeclared = false;

  constructor(connection: Connection, id: string) {
    this.#connection = connection;
    this.#id = id;
  }

  /** A new chat's session is always requested again, because one that only held a draft may have been evicted. */
  prepareForTurn(isNewChat: boolean): Promise<void> {
    return this.#enqueue(async () => {
      if (isNewChat) await this.#createSession();
      await this.#declareTools();
    });
  }

  /** Returns whether there is a session to take a draft. It never creates one if that could evict another. */
  prepareForDraft(isNewChat: boolean): Promise<boolean> {
    return this.#enqueue(async () => {
      if (isNewChat && !this.#isCreated) {
        const cachedStatus = this.#connection.status.value;
        if (!cachedStatus || !hasSpareCapacity(cachedStatus)) return false;
        if (!hasSpareCapacity(await this.#connection.hearth.status())) return false;
        await this.#createSession();
      }
      await this.#declareTools();
      return true;
    });
  }

  /** Closes the session of a chat that has no message. If the request fails, the server eventually evicts it. */
  closeUnusedSession(): void {
    const { hearth } = this.#connection; // Sign-out replaces the client before the operation runs.
    this.#enqueue(async () => {
      if (!this.#isCreated) return;
      this.#isCreated = false;
      await hearth.session(this.#id).close();
    }).catch(() => {});
  }

  #enqueue<T>(operation: () => Promise<T>): Promise<T> {
    const result = this.#lastOperation.then(operation);
    this.#lastOperation = result.catch(() => {});
    return result;
  }

  async #createSession(): Promise<void> {
    const { created } = await this.#connection.hearth.getOrCreateSession(this.#id);
    this.#isCreated = true;
    if (created) this.#areToolsDeclared = false;
  }

  async #declareTools(): Promise<void> {
    const { hearth, supportsTools } = this.#connection;
    if (this.#areToolsDeclared || !supportsTools || !isPageSession(this.#id)) return;
    // This GET throws for an evicted session, which the PUT would otherwise recreate.
    const session = await hearth.session(this.#id).get();
    // The agent file may declare a tool of the same name. Its declaration then applies, and the page still runs it.
    const candidates = session.tools?.length ? [] : [pageTools, ...pageTools.map((tool) => [tool])];
    for (const tools of candidates) {
      try {
        await hearth.getOrCreateSession(this.#id, { tools });
        break;
      } catch (error) {
        if (!HearthError.is(error, "invalid_tool")) throw error;
      }
    }
    this.#areToolsDeclared = true;
  }
}
