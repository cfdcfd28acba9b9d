import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Chat } from "../state/chat.ts";
import { IconButton } from "./controls.tsx";
import { focusComposer, isCancelKey, isSendKey } from "./keyboard.ts";

export function Composer({ chat }: { chat: Chat }): VNode {
  const text = chat.unsent.composer.value;
  const isBusy = chat.isBusy.value;
  const textarea = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(focusComposer, []);
  useLayoutEffect(() => {
    if (!textarea.current || CSS.supports("field-sizing", "content")) return;
    textarea.current.style.height = "auto";
    textarea.current.style.height = `${textarea.current.scrollHeight}px`;
  }, [text]);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (isCancelKey(event)) chat.stopTurn();
    if (!isSendKey(event)) return;
    event.preventDefault();
    chat.sendComposerText();
  };
  const onButtonClick = (): void => {
    if (isBusy) chat.stopTurn();
    else chat.sendComposerText();
    focusComposer();
  };
  return (
    <div class="composer">
      <textarea
        ref={textarea}
        id="message"
        aria-label="Message"
        placeholder="Message Hearth"
        autocomplete="off"
        rows={1}
        value={text}
        onInput={(event) => chat.setComposerText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <IconButton
        icon={isBusy ? "stop" : "send"}
        label={isBusy ? "Stop" : "Send"}
        class="primary"
        disabled={!isBusy && (!text.trim() || !chat.canSend.value)}
        onClick={onButtonClick}
      />
    </div>
  );
}
