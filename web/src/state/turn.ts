// The view model of a turn. Values are immutable, so the view skips any that keep their identity.
import {
  type AgentEvent,
  type CallOutcome,
  type Content,
  type FinishReason,
  type FunctionCall,
  type FunctionResponse,
  getCallOutcome,
  type Outcome,
  type ProgressEvent,
  type TurnError,
  type Usage,
} from "@hearth/client";

export interface CallItem {
  kind: "call";
  call: FunctionCall & { needsApproval?: boolean };
  result?: FunctionResponse;
}

export type TurnItem = { kind: "text" | "reasoning"; text: string } | { kind: "warning"; text: string } | CallItem;

export interface ChatTurn {
  /** Empty until the server has started the turn. */
  id: string;
  message: string;
  items: TurnItem[];
  /** Absent while the turn is in progress. */
  status?: Outcome;
  finishReason?: FinishReason;
  error?: TurnError;
  /** The turn's history entries, once the page has read them. */
  entries?: Content[];

  // Only a turn that this page streamed has the remaining properties.
  replaceTurnId?: string;
  progress?: ProgressEvent;
  usage?: Usage;
  firstTokenMs?: number;
}

export function appendText(items: TurnItem[], kind: "text" | "reasoning", text: string): TurnItem[] {
  const last = items.at(-1);
  return last?.kind === kind ? items.with(-1, { kind, text: last.text + text }) : [...items, { kind, text }];
}

export function attachResult(items: TurnItem[], result: FunctionResponse): TurnItem[] {
  const index = items.findLastIndex((item) => item.kind === "call" && item.call.callId === result.callId);
  return index < 0 ? items : items.with(index, { ...(items[index] as CallItem), result });
}

export function applyEvent(turn: ChatTurn, event: AgentEvent): ChatTurn {
  const setItems = (items: TurnItem[]): ChatTurn => ({ ...turn, items, progress: undefined });
  switch (event.type) {
    case "turn_started": // A rejoin replays every event, so the items start empty.
      return { ...setItems([]), id: event.turnId };
    case "progress":
      return { ...turn, progress: event };
    case "text_message":
      return event.isPartial ? setItems(appendText(turn.items, "text", event.text)) : turn;
    case "reasoning":
      return setItems(appendText(turn.items, "reasoning", event.text));
    case "function_call":
      return setItems([...turn.items, { kind: "call", call: event }]);
    case "function_response":
      return setItems(attachResult(turn.items, event));
    case "warning":
      return { ...turn, items: [...turn.items, { kind: "warning", text: event.detail }] };
    case "turn_finished": {
      const { status, finishReason, error, usage } = event;
      return { ...setItems(turn.items), status, finishReason, error, usage };
    }
    default:
      return turn;
  }
}

/** Whether the turn has produced anything that enters history. */
export function hasOutput(turn: ChatTurn): boolean {
  return turn.items.some(({ kind }) => kind === "text" || kind === "call");
}

/** The answer's text, without reasoning or calls. */
export function getAnswerText(turn: ChatTurn): string {
  return turn.items.flatMap((item) => (item.kind === "text" ? [item.text] : [])).join("\n\n");
}

/** The outcome of a call in a turn that has ended. */
export function getItemOutcome({ result }: CallItem): CallOutcome {
  return result ? getCallOutcome(result) : "unknown";
}

/** The calls in `turns` whose side effects have, or may have, happened. */
export function findExecutedCalls(turns: ChatTurn[]): CallItem[] {
  const calls = turns.flatMap(({ items }) => items).filter((item) => item.kind === "call");
  return calls.filter((item) => getItemOutcome(item) !== "not_executed");
}
