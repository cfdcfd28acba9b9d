import type { FunctionCallEvent, ToolResult } from "./gen/types.gen.ts";
import type { ClientTool, Handlers } from "./tools.ts";

interface OpenCall {
  call: FunctionCallEvent;
  controller: AbortController;
  /** Whether the tool function has been called. */
  started: boolean;
}

export interface DispatcherOptions {
  handlers: Handlers;
  /** The client that started the turn rejects calls that it cannot handle. Any other leaves them open. */
  startedTurn: boolean;
  postResults(results: ToolResult[]): Promise<unknown>;
  onError(error: unknown): void;
}

/** Approves and runs one turn's calls, concurrently with each other and with the event stream. */
export class CallDispatcher {
  readonly #options: DispatcherOptions;
  readonly #openCalls = new Map<string, OpenCall>();
  #cancelled = false;

  constructor(options: DispatcherOptions) {
    this.#options = options;
  }

  dispatchCall(call: FunctionCallEvent): void {
    const { handlers, startedTurn, onError } = this.#options;
    const tool = handlers.tools?.find(({ name }) => name === call.name);
    if (call.runBy === "server" && !call.needsApproval) return;
    const hasHandlers = (call.runBy === "server" || tool) && (!call.needsApproval || handlers.approve);
    if (!hasHandlers && !startedTurn) return;
    const openCall = { call, controller: new AbortController(), started: false };
    this.#openCalls.set(call.callId, openCall);
    if (this.#cancelled) {
      void this.cancelUnstartedCalls();
      return;
    }
    this.#answerCall(openCall, tool).catch((error: unknown) => {
      if (!openCall.controller.signal.aborted) onError(error);
    });
  }

  closeCall(callId: string): void {
    this.#openCalls.get(callId)?.controller.abort();
    this.#openCalls.delete(callId);
  }

  closeAllCalls(): void {
    for (const callId of this.#openCalls.keys()) this.closeCall(callId);
  }

  /** Starts no further call. Denies unstarted client calls, which the server would otherwise record as unknown. */
  async cancelUnstartedCalls(): Promise<void> {
    this.#cancelled = true;
    const calls = [...this.#openCalls.values()].filter(({ started }) => !started).map(({ call }) => call);
    for (const { callId } of calls) this.closeCall(callId);
    const denials = calls.filter(({ runBy }) => runBy === "client").map(({ callId }) => ({ callId, approved: false }));
    // If the request fails, the outcome stays unknown, and the cancellation must still be sent.
    if (denials.length > 0) await this.#options.postResults(denials).catch(() => {});
  }

  async #answerCall(openCall: OpenCall, tool: ClientTool | undefined): Promise<void> {
    const result = await this.#resolveCall(openCall, tool);
    if (result) await this.#options.postResults([result]);
  }

  async #resolveCall(openCall: OpenCall, tool: ClientTool | undefined): Promise<ToolResult | undefined> {
    const { call } = openCall;
    const { callId } = call;
    const { signal } = openCall.controller;
    if (call.needsApproval) {
      const approved = (await this.#options.handlers.approve?.(call, signal)) ?? false;
      if (signal.aborted) return undefined;
      if (!approved || call.runBy === "server") return { callId, approved };
    }
    if (!tool) {
      const error = `This app has no function for the tool ${call.name}.`;
      return { callId, response: { error, executed: false }, isError: true };
    }
    openCall.started = true;
    return runTool(tool, call, signal);
  }
}

async function runTool(
  tool: ClientTool,
  { callId, args }: FunctionCallEvent,
  signal: AbortSignal,
): Promise<ToolResult | undefined> {
  try {
    const response = await tool.run(args, signal);
    if (response === undefined && signal.aborted) return undefined;
    JSON.stringify(response); // A result that cannot be serialized is the tool's error, not the turn's.
    return { callId, response: response ?? null };
  } catch (error) {
    if (signal.aborted) return undefined;
    return { callId, response: { error: error instanceof Error ? error.message : String(error) }, isError: true };
  }
}
