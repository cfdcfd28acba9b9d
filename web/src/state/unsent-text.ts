import { batch, type Signal, signal } from "@preact/signals";

export interface MessageEdit {
  originalText: string;
  text: Signal<string>;
}

/** The text typed into one chat and not sent. It is kept outside the components, which unmount on navigation. */
export class UnsentText {
  readonly composer = signal("");
  /** The open editors, by turn id. */
  readonly edits = signal<ReadonlyMap<string, MessageEdit>>(new Map());

  /** The composer's text and that of every modified editor. */
  get text(): string {
    const modified = [...this.edits.value.values()].filter(isModified).map(({ text }) => text.value);
    return joinTexts([...modified, this.composer.value]);
  }

  prependText(text: string): void {
    this.composer.value = joinTexts([text, this.composer.value]);
  }

  openEditor(turnId: string, originalText: string, text = originalText): void {
    this.edits.value = new Map(this.edits.value).set(turnId, { originalText, text: signal(text) });
  }

  closeEditor(turnId: string): void {
    const edits = new Map(this.edits.value);
    if (edits.delete(turnId)) this.edits.value = edits;
  }

  /** Closes each editor whose turn no longer exists, and moves its modified text to the composer. */
  closeOrphanedEditors(hasTurn: (turnId: string) => boolean): void {
    batch(() => {
      for (const [turnId, edit] of this.edits.value) {
        if (hasTurn(turnId)) continue;
        if (isModified(edit)) this.prependText(edit.text.value);
        this.closeEditor(turnId);
      }
    });
  }
}

const isModified = ({ text, originalText }: MessageEdit): boolean => text.value !== originalText;
const joinTexts = (texts: string[]): string => texts.filter(Boolean).join("\n");
