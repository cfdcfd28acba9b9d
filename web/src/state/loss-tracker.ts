import { type Hearth, HearthError, type Problem, type SessionSummary } from "@hearth/client";
import { signal } from "@preact/signals";
import { readStorage, writeStorage } from "./storage.ts";

/** Why a session that nobody deleted is no longer on the server. */
export type LossReason = "evicted" | "restarted" | "unknown";

interface KnownChat {
  id: string;
  /** The server process that last listed the chat. */
  instanceId: string;
  updatedAt: string;
  /** Absent after a reload, because titles are conversation text and are not stored. */
  title?: string;
}

export interface MissingChat extends KnownChat {
  reason: LossReason | "deleted";
}

function loadKnownChats(): KnownChat[] {
  try {
    return JSON.parse(readStorage("hearth.chats"));
  } catch {
    return [];
  }
}

/** Detects the chats that have left the server's list since the last poll, also across a reload. */
export class LossTracker {
  /** The losses that the user has not dismissed. */
  readonly lostChats = signal<MissingChat[]>([]);
  #knownChats = loadKnownChats();
  /** The server process that last listed each chat, including chats that are no longer listed. */
  readonly #instanceIds = new Map(this.#knownChats.map(({ id, instanceId }) => [id, instanceId]));

  /** Classifies a `session_not_found` problem for session `id`. */
  getReason(id: string, { reason = "unknown", instanceId }: Partial<Problem> = {}): MissingChat["reason"] {
    if (reason === "deleted" || reason === "evicted") return reason;
    return (this.#instanceIds.get(id) ?? instanceId) === instanceId ? "unknown" : "restarted";
  }

  /** Asks the server why each known chat that is not in `sessions` is missing. It changes no state. */
  async findMissingChats(hearth: Hearth, sessions: SessionSummary[], instanceId: string): Promise<MissingChat[]> {
    const listedIds = new Set(sessions.map(({ id }) => id));
    const missingChats: MissingChat[] = [];
    for (const chat of this.#knownChats.filter(({ id }) => !listedIds.has(id))) {
      const reason = chat.instanceId === instanceId ? await this.#fetchReason(hearth, chat.id) : "restarted";
      if (reason) missingChats.push({ ...chat, reason });
    }
    return missingChats;
  }

  /** Records the result of a poll. */
  recordChats(chats: SessionSummary[], missingChats: MissingChat[], instanceId: string): void {
    this.#setKnownChats(chats.map(({ id, updatedAt, title }) => ({ id, instanceId, updatedAt, title })));
    for (const { id } of chats) this.#instanceIds.set(id, instanceId);
    const listedIds = new Set(chats.map(({ id }) => id));
    const lostChats = [...this.lostChats.value, ...missingChats];
    this.lostChats.value = lostChats.filter(({ id, reason }) => reason !== "deleted" && !listedIds.has(id));
  }

  forgetChats(isDeleted: (id: string) => boolean): void {
    this.#setKnownChats(this.#knownChats.filter(({ id }) => !isDeleted(id)));
    this.lostChats.value = this.lostChats.value.filter(({ id }) => !isDeleted(id));
    for (const id of this.#instanceIds.keys()) if (isDeleted(id)) this.#instanceIds.delete(id);
  }

  dismissLosses(): void {
    this.lostChats.value = [];
  }

  #setKnownChats(chats: KnownChat[]): void {
    this.#knownChats = chats;
    const untitledChats = chats.map(({ id, instanceId, updatedAt }) => ({ id, instanceId, updatedAt }));
    writeStorage("hearth.chats", chats.length > 0 ? JSON.stringify(untitledChats) : "");
  }

  /** Returns undefined if the session exists after all. */
  async #fetchReason(hearth: Hearth, id: string): Promise<MissingChat["reason"] | undefined> {
    try {
      await hearth.session(id).get();
      return undefined;
    } catch (error) {
      if (!HearthError.is(error, "session_not_found")) throw error;
      return this.getReason(id, (error as HearthError).problem);
    }
  }
}
