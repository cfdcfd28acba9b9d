import { signal } from "@preact/signals";

/** The calls that wait for the user's decision. */
export class Approvals {
  /** The function that submits each decision, by call id. */
  readonly pending = signal<Record<string, (approved: boolean) => void>>({});

  requestApproval(callId: string, abortSignal: AbortSignal): Promise<boolean> {
    return new Promise((resolve) => {
      const submitDecision = (approved: boolean): void => {
        const { [callId]: _, ...remaining } = this.pending.value;
        this.pending.value = remaining;
        resolve(approved);
      };
      this.pending.value = { ...this.pending.value, [callId]: submitDecision };
      abortSignal.addEventListener("abort", () => submitDecision(false));
    });
  }
}
