// Conversion between the API's history and the page's turns.
import type { Content, FunctionResponse, Part } from "@hearth/client";
import { appendText, attachResult, type CallItem, type ChatTurn } from "./turn.ts";

/** Groups history entries into turns. Parts of an unknown type are not shown, but stay in `entries`. */
export function groupTurns(history: Content[]): ChatTurn[] {
  const turns: ChatTurn[] = [];
  for (const entry of history) {
    const { role, turnId = "", status, finishReason, error, parts } = entry;
    let turn = turns.at(-1);
    if (turn?.id !== turnId) {
      turn = { id: turnId, message: "", items: [], status: "completed", entries: [] };
      turns.push(turn);
    }
    turn.entries?.push(entry);
    if (status) Object.assign(turn, { status, finishReason, error });
    for (const { text, functionCall, functionResponse } of parts) {
      if (functionCall) turn.items = [...turn.items, { kind: "call", call: functionCall }];
      else if (functionResponse) turn.items = attachResult(turn.items, functionResponse);
      else if (text && role === "USER") turn.message += text;
      else if (text) turn.items = appendText(turn.items, "text", text);
    }
  }
  return turns;
}

function getFunctionResponse({ call: { callId, name }, result }: CallItem): FunctionResponse {
  if (result) return { callId, name, response: result.response, isError: result.isError };
  const response = { error: "outcome_unknown", detail: "The connection ended before this call's result arrived." };
  return { callId, name, response, isError: true };
}

/** Builds the entries of a turn that the page has streamed but never read from history. */
function buildEntries(turn: ChatTurn): Content[] {
  const turnId = turn.id || undefined;
  const entries: Content[] = [{ role: "USER", turnId, parts: [{ text: turn.message }] }];
  let parts: Part[] = [];
  for (const item of turn.items) {
    if (item.kind === "text") parts.push({ text: item.text });
    if (item.kind !== "call") continue;
    const { callId, name, args } = item.call;
    entries.push({ role: "MODEL", turnId, parts: [...parts, { functionCall: { callId, name, args } }] });
    entries.push({ role: "USER", turnId, parts: [{ functionResponse: getFunctionResponse(item) }] });
    parts = [];
  }
  const { status = "cancelled", finishReason, error } = turn;
  return [...entries, { role: "MODEL", turnId, parts, status, finishReason, error }];
}

/** Returns a history, valid for import, that holds everything in `turns`. */
export function buildHistory(turns: ChatTurn[]): Content[] {
  return turns.flatMap((turn) => turn.entries ?? buildEntries(turn));
}
