import type { FunctionCallEvent, FunctionResponse, JsonObject, Tool } from "./gen/types.gen.ts";

/** A tool's declaration with the function that the SDK calls for it. */
export interface ClientTool extends Tool {
  /**
   * Its result goes to the model as JSON, and so does the message of an error that it throws. The server has validated
   * `args` against `parameters`. `signal` aborts when the call is closed or the app stops reading the turn. After that,
   * a returned value is still posted; throwing, or returning undefined, leaves the call unanswered.
   */
  run(args: JsonObject, signal: AbortSignal): unknown;
}

/** How the app answers the model's calls. */
export interface Handlers {
  tools?: ClientTool[];
  /** Decides a call that needs approval. `signal` aborts when the decision is no longer needed. */
  approve?: (call: FunctionCallEvent, signal: AbortSignal) => boolean | Promise<boolean>;
}

/** `failed` means that the tool ran and reported an error. With `unknown`, its side effect may have happened. */
export type CallOutcome = "succeeded" | "failed" | "not_executed" | "unknown";

/** Classifies a `function_response` event or a `functionResponse` part of history. */
export function getCallOutcome({ isError, response }: Pick<FunctionResponse, "isError" | "response">): CallOutcome {
  if (!isError) return "succeeded";
  const { error, executed } = (response ?? {}) as { error?: unknown; executed?: unknown };
  if (executed === false) return "not_executed";
  // History exported by 0.1.0 has "cancelled" whether or not the call had started.
  return error === "outcome_unknown" || error === "cancelled" ? "unknown" : "failed";
}

export function getDeclarations(tools: ClientTool[] | undefined): Tool[] | undefined {
  return tools?.map(({ name, description, parameters, needsApproval }) => ({
    name,
    description,
    parameters,
    needsApproval,
  }));
}
