/** Sends the composer's text as it changes, with at most one request in flight. Only the newest text is queued. */
export class DraftSender {
  readonly #sendDraft: (text: string) => Promise<void>;
  #queuedText: string | undefined;
  #isSending = false;

  /** `sendDraft` must not reject. */
  constructor(sendDraft: (text: string) => Promise<void>) {
    this.#sendDraft = sendDraft;
  }

  async enqueueDraft(text: string): Promise<void> {
    this.#queuedText = text;
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#queuedText !== undefined) {
      const nextText = this.#queuedText;
      this.#queuedText = undefined;
      await this.#sendDraft(nextText);
    }
    this.#isSending = false;
  }

  clearQueue(): void {
    this.#queuedText = undefined;
  }
}
