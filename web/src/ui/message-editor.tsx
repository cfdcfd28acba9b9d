import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { MessageEdit } from "../state/unsent-text.ts";
import { isCancelKey, isSendKey } from "./keyboard.ts";

interface MessageEditorProps {
  edit: MessageEdit;
  onSubmit(text: string): void;
  onCancel(): void;
}

export function MessageEditor({ edit, onSubmit, onCancel }: MessageEditorProps): VNode {
  const text = edit.text.value;
  const textarea = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => textarea.current?.focus(), []);
  const submitEdit = (event: Event): void => {
    event.preventDefault();
    if (text.trim()) onSubmit(text);
  };
  return (
    <form class="editor" onSubmit={submitEdit}>
      <textarea
        ref={textarea}
        aria-label="Edited message"
        rows={3}
        value={text}
        onInput={(event) => {
          edit.text.value = event.currentTarget.value;
        }}
        onKeyDown={(event) => {
          if (isCancelKey(event)) onCancel();
          else if (isSendKey(event)) submitEdit(event);
        }}
      />
      <div class="buttons">
        <small>This replaces the answer and everything after it.</small>
        <button type="button" class="button" onClick={onCancel}>
          Cancel
        </button>
        <button type="submit" class="button primary idle-only" disabled={!text.trim()}>
          Save and send
        </button>
      </div>
    </form>
  );
}
