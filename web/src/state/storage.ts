// Everything that the page stores. Conversation text, titles included, is never stored.
export type StorageKey = "hearth.token" | "hearth.timings" | "hearth.chats";

// A browser that blocks site data throws on any access. The page then keeps its state in memory only.

export function readStorage(key: StorageKey): string {
  try {
    return localStorage.getItem(key) ?? "";
  } catch {
    return "";
  }
}

/** An empty `value` removes the key. */
export function writeStorage(key: StorageKey, value: string): void {
  try {
    if (value) localStorage.setItem(key, value);
    else localStorage.removeItem(key);
  } catch {}
}
