/** 96 random bits in hex, valid as a session id. `crypto.randomUUID` is unavailable on plain-HTTP pages. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
