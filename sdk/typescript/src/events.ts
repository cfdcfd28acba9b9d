import { HearthError } from "./errors.ts";
import type { AgentEvent } from "./gen/types.gen.ts";
import { parseJson } from "./json.ts";

// The type makes compilation fail when the contract gains an event type that is not listed.
const knownEventTypes: Record<AgentEvent["type"], true> = {
  turn_started: true,
  progress: true,
  text_message: true,
  reasoning: true,
  function_call: true,
  function_response: true,
  compacted: true,
  warning: true,
  turn_finished: true,
};

/** Parses the data of an SSE message. Returns undefined for an event type that a later server version has added. */
export function parseEvent(data: string): AgentEvent | undefined {
  try {
    const event = parseJson(data) as AgentEvent;
    return Object.hasOwn(knownEventTypes, event.type) ? event : undefined;
  } catch (cause) {
    throw new HearthError("unexpected_response", "An SSE message's data is not a JSON object.", undefined, { cause });
  }
}

/** Returns the sequence number of a cursor, which has the form `<turnId>:<sequence>`. */
export function parseSequenceNumber(cursor: string): number {
  return Number(cursor.slice(cursor.lastIndexOf(":") + 1));
}
