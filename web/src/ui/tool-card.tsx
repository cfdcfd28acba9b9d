import type { CallOutcome } from "@hearth/client";
import type { VNode } from "preact";
import type { Chat } from "../state/chat.ts";
import { type CallItem, getItemOutcome } from "../state/turn.ts";
import { Icon } from "./controls.tsx";
import { focusComposer } from "./keyboard.ts";

type CallState = CallOutcome | "needs_approval" | "pending" | "running";

const stateLabels: Record<CallState, string> = {
  needs_approval: "Needs approval",
  pending: "In progress",
  running: "Running",
  succeeded: "Done",
  failed: "Returned an error",
  not_executed: "Did not run",
  unknown: "Outcome unknown",
};

const formatValue = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function getCallState(item: CallItem, isTurnActive: boolean, awaitsDecision: boolean): CallState {
  if (item.result || !isTurnActive) return getItemOutcome(item);
  if (awaitsDecision) return "needs_approval";
  // No event says whether a call has been approved, so it may be either waiting or running.
  return item.call.needsApproval ? "pending" : "running";
}

/** A call and its result. One that waits for approval shows all of its arguments. */
export function ToolCard({ item, chat, isTurnActive }: { item: CallItem; chat: Chat; isTurnActive: boolean }): VNode {
  const { call, result } = item;
  const submitDecision = result || !isTurnActive ? undefined : chat.approvals.pending.value[call.callId];
  const state = getCallState(item, isTurnActive, submitDecision !== undefined);
  const onDecision = (approved: boolean): void => {
    submitDecision?.(approved);
    focusComposer();
  };
  return (
    <div class="tool" data-state={state}>
      <details open={state === "needs_approval"}>
        <summary>
          <Icon name="tool" />
          <span class="tool-name">{call.name}</span>
          <span class="tool-summary">{Object.values(call.args).map(formatValue).join(", ").slice(0, 200)}</span>
          <span class="badge">{stateLabels[state]}</span>
        </summary>
        <dl>
          <dt>Arguments</dt>
          <dd>{formatValue(call.args)}</dd>
          {result && <dt>{result.isError ? "Error" : "Result"}</dt>}
          {result && <dd>{formatValue(result.response)}</dd>}
        </dl>
      </details>
      {state === "unknown" && <p class="tool-note">This call may have taken effect. Check before you repeat it.</p>}
      {submitDecision && (
        <div class="buttons">
          <button type="button" class="button" onClick={() => onDecision(false)}>
            Refuse
          </button>
          <button type="button" class="button primary" onClick={() => onDecision(true)}>
            Approve
          </button>
        </div>
      )}
    </div>
  );
}
