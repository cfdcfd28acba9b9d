import type { ProgressEvent } from "@hearth/client";
import { useComputed } from "@preact/signals";
import { h, type VNode } from "preact";
import type { App } from "../state/app.ts";
import type { Chat } from "../state/chat.ts";
import { forkChat, replaceTurn } from "../state/commands.ts";
import { type ChatTurn, getAnswerText, type TurnItem } from "../state/turn.ts";
import { CopyButton, IconButton } from "./controls.tsx";
import { focusComposer } from "./keyboard.ts";
import { Markdown } from "./markdown.tsx";
import { MessageEditor } from "./message-editor.tsx";
import { ToolCard } from "./tool-card.tsx";

const stageLabels = { queued: "Waiting for its turn", loading: "Waiting for the model", prefill: "Reading the chat" };

function ProgressIndicator({ progress }: { progress?: ProgressEvent }): VNode {
  const label = (progress && stageLabels[progress.stage]) ?? "Working";
  return (
    <div class="turn-progress">
      <span class="pulse" />
      {label}
      {progress && progress.total > 0 && <progress aria-label={label} value={progress.done} max={progress.total} />}
      {progress?.stage === "prefill" && progress.total > 0 && `${progress.done} of ${progress.total} tokens`}
    </div>
  );
}

function ItemView({ item, chat, isTurnActive }: { item: TurnItem; chat: Chat; isTurnActive: boolean }): VNode {
  switch (item.kind) {
    case "call":
      return <ToolCard item={item} chat={chat} isTurnActive={isTurnActive} />;
    case "text":
      return <Markdown text={item.text} />;
    case "warning":
      return (
        <p class="warning" role="status">
          <strong>Warning:</strong> {item.text}
        </p>
      );
    case "reasoning":
      return (
        <details class="reasoning">
          <summary>Thinking</summary>
          <p class="plain">{item.text}</p>
        </details>
      );
  }
}

function describeFinishReason({ status, finishReason, error }: ChatTurn): string | undefined {
  if (status === "cancelled") return "Stopped";
  if (status === "failed") return error?.detail ?? "This answer failed.";
  if (finishReason === "length") return "The answer reached its length limit.";
  if (finishReason === "max_turns") return "The assistant reached its limit of tool calls.";
  return undefined;
}

function Timings({ app, turn: { usage, firstTokenMs } }: { app: App; turn: ChatTurn }): VNode | null {
  if (!usage?.promptTokens || !app.showsTimings.value) return null;
  return (
    <span class="timings">
      {firstTokenMs !== undefined && `First token in ${Math.round(firstTokenMs)} ms · `}
      {`${usage.cachedTokens} of ${usage.promptTokens} prompt tokens cached · ${usage.outputTokens} written`}
    </span>
  );
}

export interface TurnViewProps {
  app: App;
  chat: Chat;
  turn: ChatTurn;
  isLast: boolean;
}

/** Buttons that need an idle chat are hidden by an attribute of the transcript, so earlier turns do not re-render. */
export function TurnView({ app, chat, turn, isLast }: TurnViewProps): VNode {
  const edit = useComputed(() => chat.unsent.edits.value.get(turn.id)).value;
  const replaceWithText = (text: string): void => {
    if (!chat.canSend.value) return;
    focusComposer();
    void replaceTurn(app, chat, turn.id, text);
  };
  const cancelEdit = (): void => {
    chat.unsent.closeEditor(turn.id);
    focusComposer();
  };
  const isTurnActive = !turn.status;
  const lastItem = turn.items.findLast(({ kind }) => kind !== "warning");
  const awaitsModel = isTurnActive && (!lastItem || turn.progress || (lastItem.kind === "call" && lastItem.result));
  const finishNote = describeFinishReason(turn);
  const answerText = getAnswerText(turn);
  return (
    <article class={isLast ? "turn" : "turn earlier-turn"} data-status={turn.status ?? "running"}>
      {edit ? (
        <MessageEditor edit={edit} onSubmit={replaceWithText} onCancel={cancelEdit} />
      ) : (
        <div class="question" hidden={!turn.message}>
          <IconButton
            icon="edit"
            label="Edit message"
            class="idle-only"
            onClick={() => chat.unsent.openEditor(turn.id, turn.message)}
          />
          <span class="sr-only">You:</span>
          <p class="bubble plain">{turn.message}</p>
        </div>
      )}
      <div class="answer">
        <span class="sr-only">Assistant:</span>
        {turn.items.map((item) => h(ItemView, { item, chat, isTurnActive }))}
        {awaitsModel && <ProgressIndicator progress={turn.progress} />}
        {finishNote && <p class="finish-note">{finishNote}</p>}
      </div>
      <div class="actions">
        {turn.status && (
          <>
            {answerText && <CopyButton text={answerText} label="Copy answer" />}
            {isLast && (
              <IconButton
                icon="regenerate"
                label="Regenerate"
                class="idle-only"
                onClick={() => replaceWithText(turn.message)}
              />
            )}
            <IconButton
              icon="fork"
              label="Fork from here"
              class="idle-only"
              onClick={() => forkChat(app, chat, turn.id)}
            />
            <Timings app={app} turn={turn} />
          </>
        )}
      </div>
    </article>
  );
}
