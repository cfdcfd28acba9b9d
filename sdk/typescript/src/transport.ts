import { createParser, type EventSourceMessage } from "eventsource-parser";
import { addAbortListener } from "./abort.ts";
import { createConnectionError, HearthError, readErrorResponse } from "./errors.ts";
import { type Client, createClient } from "./gen/client/index.ts";
import type { GenerateData, GetTurnEventsData, RunSingleTurnData, RunTurnData } from "./gen/types.gen.ts";
import { parseJson } from "./json.ts";

export interface HearthOptions {
  /** Where Hearth listens; `http://127.0.0.1:8080` by default. */
  url?: string;
  /**
   * What `hearth token` prints, or an issued token. A function is called before each request, so that it can replace a
   * token that expires; a stream that the expiry ends then resumes with the new one.
   */
  token?: string | (() => string | Promise<string>);
  /** Replaces the global `fetch`. */
  fetch?: typeof fetch;
  /** How long to retry after a turn's connection is lost; 30 s by default. */
  retryMs?: number;
  /** The read timeout of a stream; 15 s by default, which is three heartbeat intervals. */
  idleMs?: number;
}

/** A request of one of the contract's streaming operations. */
export type StreamRequest =
  ({ method: "POST" } & (RunTurnData | RunSingleTurnData | GenerateData)) | ({ method: "GET" } & GetTurnEventsData);

/** The generated client, with errors mapped to HearthError, retries, and a read timeout on streams. */
export class Transport {
  /** Options for any generated call that does not stream. */
  readonly requestOptions: { client: Client; throwOnError: true };
  readonly #url: string;
  readonly #options: HearthOptions;

  constructor(options: HearthOptions) {
    this.#options = options;
    this.#url = (options.url ?? "http://127.0.0.1:8080").replace(/\/+$/, "");
    const client = createClient({
      baseUrl: this.#url,
      fetch: (request) => this.#fetch(request),
    });
    // Not the generated `auth` option, which would also put the token in the URL of the events GET.
    client.interceptors.request.use(async (request) => {
      const token = typeof options.token === "function" ? await options.token() : options.token;
      if (token) request.headers.set("Authorization", `Bearer ${token.trim()}`);
      return request;
    });
    client.interceptors.error.use((error, response) => (response ? this.#wrapError(error) : error));
    this.requestOptions = { client, throwOnError: true };
  }

  /** Returns the unparsed response body of a generated call. */
  async readText(call: (options: Transport["requestOptions"]) => Promise<{ data: unknown }>): Promise<string> {
    const options = { ...this.requestOptions, parseAs: "text" };
    return (await call(options)).data as string;
  }

  /** Returns the response body of a generated call, with large integers kept exact. */
  async readJson<T>(call: (options: Transport["requestOptions"]) => Promise<{ data: T }>): Promise<T> {
    return parseJson(await this.readText(call)) as T;
  }

  /**
   * Yields the complete SSE messages of one connection. The generated SSE client is not used, because it repeats a
   * POST without limit and rounds large integers.
   */
  async *readMessages(request: StreamRequest, signal: AbortSignal): AsyncGenerator<EventSourceMessage> {
    const connection = new AbortController();
    const removeListener = addAbortListener(signal, () => connection.abort());
    const messages: EventSourceMessage[] = [];
    const parser = createParser({ onEvent: (message) => messages.push(message) });
    try {
      const options = { ...request, throwOnError: true, parseAs: "stream", signal: connection.signal } as const;
      const { response } = await this.#applyIdleTimeout(this.requestOptions.client.request(options), connection);
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      while (reader) {
        const { done, value } = await this.#applyIdleTimeout(reader.read(), connection);
        if (done) return;
        parser.feed(value);
        for (const message of messages.splice(0)) {
          signal.throwIfAborted();
          yield message;
        }
      }
    } catch (error) {
      signal.throwIfAborted();
      throw this.#wrapError(error);
    } finally {
      removeListener();
      connection.abort();
    }
  }

  /** Returns a function to await after each failure. It backs off exponentially, or rethrows a permanent error. */
  createBackoff(signal?: AbortSignal): (error: unknown) => Promise<void> {
    let deadline: number | undefined;
    let delayMs = 50;
    return async (error) => {
      deadline ??= Date.now() + (this.#options.retryMs ?? 30_000);
      const isTransient = HearthError.is(error, "connection_failed") || HearthError.is(error, "shutting_down");
      if (!isTransient || Date.now() >= deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      signal?.throwIfAborted();
      delayMs = Math.min(delayMs * 2, 1000);
    };
  }

  /** Repeats an idempotent call while the connection is down. */
  async retryCall<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const backOff = this.createBackoff(signal);
    for (;;) {
      try {
        return await call();
      } catch (error) {
        await backOff(error);
      }
    }
  }

  async #fetch(request: RequestInfo | URL): Promise<Response> {
    const sendRequest = this.#options.fetch ?? fetch;
    try {
      const response = await sendRequest(request);
      if (!response.ok) throw await readErrorResponse(response);
      return response;
    } catch (error) {
      throw this.#wrapError(error);
    }
  }

  /** The timer runs only while `operation` is pending, so a slow consumer does not cause a timeout. */
  async #applyIdleTimeout<T>(operation: Promise<T>, connection: AbortController): Promise<T> {
    const timer = setTimeout(() => connection.abort(), this.#options.idleMs ?? 15_000);
    // A custom `fetch` may ignore its signal, so the abort also rejects directly.
    const aborted = Promise.withResolvers<never>();
    const removeListener = addAbortListener(connection.signal, () => aborted.reject(connection.signal.reason));
    try {
      return await Promise.race([operation, aborted.promise]);
    } finally {
      clearTimeout(timer);
      removeListener();
    }
  }

  #wrapError(error: unknown): HearthError {
    if (error instanceof HearthError) return error;
    return createConnectionError(`The connection to Hearth at ${this.#url} failed. Check that it is running.`, error);
  }
}
