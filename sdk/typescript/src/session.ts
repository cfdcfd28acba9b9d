import { HearthError } from "./errors.ts";
import * as api from "./gen/sdk.gen.ts";
import type { Prompt, Session, SessionUpdate, Trace, TurnRequest } from "./gen/types.gen.ts";
import { randomId } from "./ids.ts";
import { Run, type RunOptions } from "./run.ts";
import type { Handlers } from "./tools.ts";
import type { StreamRequest, Transport } from "./transport.ts";

/** Rejects the ids that URL normalization would turn into another route. The server validates all others. */
export function validateSessionId(id: string): void {
  if (id && id !== "." && id !== "..") return;
  const detail = `Session id "${id}" is invalid: expected 1 to 128 of a-z A-Z 0-9 _ . - but not . or ..`;
  throw new HearthError("invalid_session_id", detail);
}

type Message = string | Omit<TurnRequest, "tools" | "mustExist">;

function buildTurnRequest(message: Message): TurnRequest {
  return { ...(typeof message === "string" ? { text: message } : message), mustExist: true };
}

/** A handle on an existing session. Once the session is evicted or deleted, calls throw `session_not_found`. */
export class HearthSession {
  readonly id: string;
  /** Whether the call that returned this handle created the session. */
  readonly created: boolean;
  readonly #transport: Transport;
  readonly #handlers: Handlers;

  constructor(transport: Transport, id: string, { tools, approve }: Handlers, created = false) {
    validateSessionId(id);
    this.id = id;
    this.created = created;
    this.#transport = transport;
    this.#handlers = { tools, approve };
  }

  get #requestOptions(): Transport["requestOptions"] & { path: { id: string } } {
    return { ...this.#transport.requestOptions, path: { id: this.id } };
  }

  /** Sends a message; with `replaceTurnId`, in place of that turn. The turn starts when the result is first read. */
  run(message: Message, options: RunOptions = {}): Run {
    const request: StreamRequest = {
      method: "POST",
      url: "/sessions/{id}/turns",
      path: { id: this.id },
      headers: { "Idempotency-Key": randomId() },
      body: buildTurnRequest(message),
    };
    return new Run(this.#transport, { kind: "start", request }, this.#handlers, options);
  }

  /** Resumes this app's turn from its first event, as after a reload. Answers the open calls that it has handlers for. */
  rejoin(turnId: string, options: RunOptions = {}): Run {
    return new Run(this.#transport, { kind: "rejoin", path: { id: this.id, turnId } }, this.#handlers, options);
  }

  /** Reads another client's turn from its first event. Never runs, approves or denies a call. */
  observe(turnId: string, options: RunOptions = {}): Run {
    return new Run(this.#transport, { kind: "rejoin", path: { id: this.id, turnId } }, undefined, options);
  }

  /** The history and the active turn, as one consistent snapshot. */
  get(): Promise<Session> {
    return this.#transport.readJson((options) => api.getSession({ ...options, path: { id: this.id } }));
  }

  /** Replaces the title or the metadata, and returns the session. An empty value removes it. */
  update(body: SessionUpdate): Promise<Session> {
    return this.#transport.readJson((options) => api.updateSession({ ...options, path: { id: this.id }, body }));
  }

  /** What the model would be sent for `run(message)`. It changes nothing. */
  previewPrompt(message: Message): Promise<Prompt> {
    const request = { path: { id: this.id }, body: buildTurnRequest(message) };
    return this.#transport.readJson((options) => api.previewPrompt({ ...options, ...request }));
  }

  /** The timings of a running or recent turn's model calls and tool calls. */
  async getTrace(turnId: string): Promise<Trace> {
    return (await api.getTurnTrace({ ...this.#transport.requestOptions, path: { id: this.id, turnId } })).data;
  }

  /** The JSON document that `Hearth.importSession` imports, exactly as the server wrote it. */
  export(): Promise<string> {
    return this.#transport.readText((options) => api.exportSession({ ...options, path: { id: this.id } }));
  }

  /** Sends the text typed so far, so that the server can prefill it. */
  async draft(text: string): Promise<void> {
    await api.putDraft({ ...this.#requestOptions, body: { text } });
  }

  /** Copies the session. The copy has the same handlers. */
  async fork(newId: string): Promise<HearthSession> {
    await api.forkSession({ ...this.#requestOptions, body: { newId } });
    return new HearthSession(this.#transport, newId, this.#handlers, true);
  }

  /** Removes a turn and all later turns, and returns the resulting session. */
  rewind(turnId: string): Promise<Session> {
    const request = { path: { id: this.id }, body: { turnId } };
    return this.#transport.readJson((options) => api.rewindSession({ ...options, ...request }));
  }

  /** Frees the id immediately; the server purges in the background. The request outlives an unloading page. */
  async close(): Promise<void> {
    await api.closeSession({ ...this.#requestOptions, keepalive: true });
  }

  /** When this resolves, the session's turns have stopped and all of its data is purged. */
  async delete(): Promise<void> {
    await api.deleteSession(this.#requestOptions);
  }
}
