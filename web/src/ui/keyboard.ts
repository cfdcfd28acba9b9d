const isTouchScreen = (): boolean => matchMedia("(pointer: coarse)").matches;

/** Safari ends composition before the keydown event, which then has only this key code to show for it. */
const isComposing = (event: KeyboardEvent): boolean => event.isComposing || event.keyCode === 229;

/** Moves focus from a control that is about to unmount. On a touch screen, the keyboard would cover the answer. */
export function focusComposer(): void {
  if (!isTouchScreen()) document.getElementById("message")?.focus();
}

/** Enter sends, but not with Shift, during IME composition, or on a touch keyboard, which has no other newline key. */
export function isSendKey(event: KeyboardEvent): boolean {
  return event.key === "Enter" && !event.shiftKey && !isComposing(event) && !isTouchScreen();
}

/** During IME composition, Escape only cancels the composition. */
export function isCancelKey(event: KeyboardEvent): boolean {
  return event.key === "Escape" && !isComposing(event);
}
