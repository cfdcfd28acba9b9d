/** Calls `listener` once `signal` has aborted, and returns a function that removes the listener. */
export function addAbortListener(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}
