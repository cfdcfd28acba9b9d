import { HearthError } from "./errors.ts";
import type { Client } from "./gen/client/index.ts";
import * as api from "./gen/sdk.gen.ts";
import type {
  Agent,
  GenerateRequest,
  IssuedToken,
  SessionList,
  SessionRequest,
  SessionSummary,
  SingleTurnRequest,
  Status,
  Token,
  TokenRequest,
} from "./gen/types.gen.ts";
import { Run, type RunOptions } from "./run.ts";
import { HearthSession, validateSessionId } from "./session.ts";
import { getDeclarations, type Handlers } from "./tools.ts";
import { type HearthOptions, type StreamRequest, Transport } from "./transport.ts";

export type SessionOptions = Pick<SessionRequest, "instructions" | "history" | "agent" | "title" | "metadata"> &
  Handlers;

export interface ListOptions {
  query?: string;
  limit?: number;
}

/** A client of one Hearth server. Every failure is thrown as a HearthError. */
export class Hearth {
  readonly #transport: Transport;

  constructor(options: HearthOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** The `client` option for the generated calls in `@hearth/client/api`. */
  get client(): Client {
    return this.#transport.requestOptions.client;
  }

  /** Opens a session and declares its tools. `agent` and `history` apply if the session is new. */
  getOrCreateSession(id: string, options: SessionOptions = {}): Promise<HearthSession> {
    const { tools, instructions, history, agent, title, metadata } = options;
    const request = { instructions, history, agent, title, metadata, tools: getDeclarations(tools) };
    return this.importSession(id, request, options);
  }

  /**
   * Creates a session from the result of `session.export()` or `session.get()`, with its tool declarations and
   * timestamps. A string is sent unchanged. Repeating an import changes nothing.
   */
  async importSession(id: string, document: string | SessionRequest, handlers: Handlers = {}): Promise<HearthSession> {
    validateSessionId(id);
    const json = typeof document === "string" ? document : JSON.stringify(document);
    // The server would read an empty body as a request for an empty session.
    if (!json.trim()) throw new HearthError("invalid_request", "The document to import is empty.");
    const options = { ...this.#transport.requestOptions, path: { id }, body: {}, bodySerializer: () => json };
    const { response } = await api.getOrCreateSession(options);
    return new HearthSession(this.#transport, id, handlers, response.status === 201);
  }

  /** A handle on an existing session. It sends no request, so it declares no tool. */
  session(id: string, handlers: Handlers = {}): HearthSession {
    return new HearthSession(this.#transport, id, handlers);
  }

  /**
   * The sessions, most recently used first, up to `limit`. With `query`, only those whose title or messages match that
   * text, each with a `snippet`.
   */
  async listSessions({ query: q, limit = Infinity }: ListOptions = {}): Promise<SessionSummary[]> {
    const sessions: SessionSummary[] = [];
    let pageToken: string | undefined;
    do {
      const query = { pageSize: Math.min(limit - sessions.length, 1000), pageToken, q };
      const page = await this.#transport.readJson<SessionList>((options) => api.listSessions({ ...options, query }));
      sessions.push(...page.sessions);
      pageToken = page.nextPageToken;
    } while (pageToken && sessions.length < limit);
    return sessions;
  }

  /** The agents that the token may use. */
  async listAgents(): Promise<Agent[]> {
    return (await api.listAgents(this.#transport.requestOptions)).data.agents;
  }

  async deleteSession(id: string): Promise<void> {
    await this.session(id).delete();
  }

  /** Deletes every session of the token's owner, including those of other apps with that owner. */
  async clearAllSessions(): Promise<void> {
    await api.clearAllSessions(this.#transport.requestOptions);
  }

  /** Runs one turn without a session. It ends with its request, so a connection failure is thrown and not resumed. */
  runSingleTurn(message: string | (Omit<SingleTurnRequest, "tools"> & Handlers), options: RunOptions = {}): Run {
    const { tools, approve, ...fields }: Exclude<typeof message, string> =
      typeof message === "string" ? { text: message } : message;
    const request: StreamRequest = {
      method: "POST",
      url: "/single-turn",
      body: { ...fields, tools: getDeclarations(tools) },
    };
    return new Run(this.#transport, { kind: "ephemeral", request }, { tools, approve }, options);
  }

  /** Makes one model call on the app's own contents. Tool calls are reported and never run. */
  generate(body: GenerateRequest, options: RunOptions = {}): Run {
    const request: StreamRequest = { method: "POST", url: "/generate", body };
    return new Run(this.#transport, { kind: "ephemeral", request }, undefined, options);
  }

  async status(): Promise<Status> {
    return (await api.getStatus(this.#transport.requestOptions)).data;
  }

  /** With the main token, issues one that sees only the sessions of `owner`. No later call returns its secret. */
  async createToken(body: TokenRequest): Promise<IssuedToken> {
    return (await api.createToken({ ...this.#transport.requestOptions, body })).data;
  }

  /** The unexpired issued tokens of one owner or of all. */
  async listTokens(owner?: string): Promise<Token[]> {
    return (await api.listTokens({ ...this.#transport.requestOptions, query: { owner } })).data.tokens;
  }

  /** Revokes a token and ends its streams. The owner's sessions stay. */
  async revokeToken(id: string): Promise<void> {
    await api.revokeToken({ ...this.#transport.requestOptions, path: { id } });
  }

  /** When this resolves, the owner's tokens and sessions are gone. */
  async deleteOwner(owner: string): Promise<void> {
    await api.deleteOwner({ ...this.#transport.requestOptions, path: { owner } });
  }
}
