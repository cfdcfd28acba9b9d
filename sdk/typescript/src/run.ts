import { addAbortListener } from "./abort.ts";
import { CallDispatcher } from "./dispatcher.ts";
import { createConnectionError, HearthError } from "./errors.ts";
import { parseEvent, parseSequenceNumber } from "./events.ts";
import { cancelTurn, getTurn, postToolResults } from "./gen/sdk.gen.ts";
import type { AgentEvent, ToolResult, Turn, TurnFinishedEvent } from "./gen/types.gen.ts";
import type { Handlers } from "./tools.ts";
import type { StreamRequest, Transport } from "./transport.ts";

export interface RunOptions {
  /** Stops reading, and iteration throws its reason. A session's turn continues; `cancel` stops it. */
  signal?: AbortSignal;
}

interface TurnPath {
  id: string;
  turnId: string;
}

interface ReceivedEvent {
  event: AgentEvent;
  cursor: string;
}

type RunSource =
  /** A session's new turn. `request` has an idempotency key, so it can be repeated. */
  | { kind: "start"; request: StreamRequest }
  /** A session's existing turn. */
  | { kind: "rejoin"; path: TurnPath }
  /** A turn that ends with its request. */
  | { kind: "ephemeral"; request: StreamRequest };

function createEventsRequest(path: TurnPath, after?: string): StreamRequest {
  return { method: "GET", url: "/sessions/{id}/turns/{turnId}/events", path, query: { after } };
}

/**
 * One turn's events, each exactly once and in order, across reconnections. Nothing is sent until it is read, and it
 * can be read once. A failed turn throws HearthError after its `turn_finished`.
 */
export class Run implements AsyncIterable<AgentEvent> {
  readonly #transport: Transport;
  readonly #source: RunSource;
  readonly #dispatcher: CallDispatcher | undefined;
  readonly #signal: AbortSignal | undefined;
  readonly #readController = new AbortController();
  #path: TurnPath | undefined;
  #consumed = false;
  #cancelled = false;

  /** Without `handlers`, calls are only reported. */
  constructor(transport: Transport, source: RunSource, handlers: Handlers | undefined, options: RunOptions) {
    this.#transport = transport;
    this.#source = source;
    this.#signal = options.signal;
    if (source.kind === "rejoin") this.#path = source.path;
    this.#dispatcher =
      handlers &&
      new CallDispatcher({
        handlers,
        startedTurn: source.kind !== "rejoin",
        postResults: (results) => this.#postResults(results),
        onError: (error) => this.#readController.abort(error),
      });
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<AgentEvent> {
    if (this.#consumed) throw new Error("A run can be read only once. To read its turn again, use session.rejoin.");
    this.#consumed = true;
    const removeListener = addAbortListener(this.#signal, () => this.#readController.abort(this.#signal?.reason));
    addAbortListener(this.#readController.signal, () => this.#dispatcher?.closeAllCalls());
    try {
      const turnAtRejoin = await this.#getTurnAtRejoin();
      for await (const received of this.#readEvents()) {
        const { event } = received;
        await this.#handleEvent(received, turnAtRejoin);
        yield event;
        if (event.type !== "turn_finished") continue;
        if (event.error) throw new HearthError(event.error.code, event.error.detail);
        return;
      }
    } finally {
      removeListener();
      this.#readController.abort();
    }
  }

  /** The answer's text deltas. */
  async *textTokens(): AsyncGenerator<string> {
    for await (const event of this) {
      if (event.type === "text_message" && event.isPartial) yield event.text;
    }
  }

  /** Reads the turn to its end, and returns its text, status and usage. */
  async result(): Promise<TurnFinishedEvent> {
    let lastEvent: AgentEvent | undefined;
    for await (const event of this) lastEvent = event;
    return lastEvent as TurnFinishedEvent; // Iteration ends without an error only after turn_finished.
  }

  /**
   * Stops the turn. A session's turn then ends with the status `cancelled` and keeps its text so far. A single turn or
   * `generate` is aborted with its request, and iteration throws an AbortError.
   */
  async cancel(): Promise<void> {
    this.#cancelled = true;
    if (this.#source.kind === "ephemeral") return this.#readController.abort();
    const path = this.#path;
    if (!path) return;
    await this.#dispatcher?.cancelUnstartedCalls();
    await this.#retryCall(() => cancelTurn({ ...this.#transport.requestOptions, path }));
  }

  #retryCall<T>(call: () => Promise<T>): Promise<T> {
    return this.#transport.retryCall(call, this.#readController.signal);
  }

  #postResults(results: ToolResult[]): Promise<unknown> {
    const path = this.#path as TurnPath; // turn_started precedes every call.
    return this.#retryCall(() => postToolResults({ ...this.#transport.requestOptions, path, body: { results } }));
  }

  async #getTurnAtRejoin(): Promise<Turn | undefined> {
    if (this.#source.kind !== "rejoin" || !this.#dispatcher) return undefined;
    const { path } = this.#source;
    return (await this.#retryCall(() => getTurn({ ...this.#transport.requestOptions, path }))).data;
  }

  /** Never returns: the consumer stops at `turn_finished`, so any end of the stream is a connection failure. */
  async *#readEvents(): AsyncGenerator<ReceivedEvent> {
    const { signal } = this.#readController;
    const source = this.#source;
    let backOff = this.#transport.createBackoff(signal);
    let request = source.kind === "rejoin" ? createEventsRequest(source.path) : source.request;
    let cursor = "";
    for (;;) {
      try {
        for await (const message of this.#transport.readMessages(request, signal)) {
          cursor = message.id ?? cursor;
          const event = parseEvent(message.data);
          if (event) yield { event, cursor };
          if (this.#path) request = createEventsRequest(this.#path, cursor);
          backOff = this.#transport.createBackoff(signal);
        }
        throw createConnectionError("The stream ended before turn_finished. Check that Hearth is running.");
      } catch (error) {
        if (source.kind === "ephemeral") throw error;
        await backOff(error);
      }
    }
  }

  async #handleEvent({ event, cursor }: ReceivedEvent, turnAtRejoin: Turn | undefined): Promise<void> {
    if (event.type === "turn_started") {
      this.#path = { id: event.sessionId, turnId: event.turnId };
      if (this.#cancelled) await this.cancel();
    } else if (event.type === "function_call") {
      // A replay includes calls that were answered before this client rejoined. They must not run again.
      const isReplayed = turnAtRejoin && parseSequenceNumber(cursor) <= parseSequenceNumber(turnAtRejoin.cursor);
      if (isReplayed && !turnAtRejoin.pendingCalls.some(({ callId }) => callId === event.callId)) return;
      this.#dispatcher?.dispatchCall(event);
    } else if (event.type === "function_response") {
      this.#dispatcher?.closeCall(event.callId);
    }
  }
}
