import type { VNode } from "preact";
import type { App } from "../state/app.ts";
import type { Chat } from "../state/chat.ts";
import { focusComposer } from "./keyboard.ts";

export function Welcome({ app, chat }: { app: App; chat: Chat }): VNode {
  const suggestions = app.connection.supportsTools
    ? ["What time is it in Tokyo?", "Work out 17.5% of 2,340", "Write a haiku about a fireplace"]
    : ["Give me three ideas for dinner", "Explain a hash table simply", "Write a haiku about a fireplace"];
  const sendSuggestion = (text: string): void => {
    chat.sendMessage(text);
    focusComposer();
  };
  return (
    <div class="welcome">
      <img src="assets/icon.svg" alt="" width={48} height={48} />
      <h2>What can I help with?</h2>
      <p>Chats live in this server’s memory. Export one to keep it.</p>
      <div class="suggestions">
        {suggestions.map((text) => (
          <button key={text} type="button" class="button" onClick={() => sendSuggestion(text)}>
            {text}
          </button>
        ))}
      </div>
    </div>
  );
}
