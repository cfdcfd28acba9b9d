import type { Content, SessionRequest } from "@hearth/client";

const maxFileBytes = 8 << 20;

/** Reads an export, a saved `GET /sessions/{id}` or a bare history, as a body for `PUT`. The server validates it. */
export async function readChatFile(file: File): Promise<string> {
  if (file.size > maxFileBytes) {
    throw new Error(`${file.name} has ${file.size} bytes, which exceeds the limit of ${maxFileBytes} for a chat.`);
  }
  const bytes = await file.arrayBuffer();
  let text: string;
  let value: SessionRequest | Content[] | null;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not UTF-8. Save it with the UTF-8 encoding, then import it again.`);
  }
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`${file.name} is not JSON (${(error as Error).message}). Choose an exported chat.`);
  }
  const history = Array.isArray(value) ? value : value?.history;
  if (!Array.isArray(history) || history.length === 0) {
    throw new Error(`${file.name} has no "history" with messages. Choose an exported chat.`);
  }
  // The text is not serialized again, because that would round numbers and reorder keys.
  return Array.isArray(value) ? `{"history":${text}}` : text;
}

export function saveChatFile(name: string, json: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  link.download = `${name}.json`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
