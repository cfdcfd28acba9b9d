import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Confirmation } from "../state/app.ts";

interface ModalProps {
  label: string;
  class: string;
  /** Gets the `value` of the button that closed it, or "" for Escape and the backdrop. */
  onClose(value: string): void;
  children: ComponentChildren;
}

/** A native dialog, which traps focus while it is open and restores it afterwards. */
export function Modal({ label, class: className, onClose, children }: ModalProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the click is on the backdrop, for which the keyboard has Escape
    <dialog
      ref={dialog}
      class={className}
      aria-label={label}
      onClose={(event) => onClose(event.currentTarget.returnValue)}
      onClick={(event) => event.target === event.currentTarget && event.currentTarget.close()}
    >
      {children}
    </dialog>
  );
}

export function ConfirmationDialog({ confirmation, onClose }: { confirmation: Confirmation; onClose(): void }): VNode {
  const onDialogClose = (value: string): void => {
    onClose();
    if (value) confirmation.onConfirm();
  };
  return (
    <Modal label={confirmation.title} class="confirm" onClose={onDialogClose}>
      <form method="dialog">
        <h2>{confirmation.title}</h2>
        <p>{confirmation.detail}</p>
        <div class="buttons">
          <button type="submit" class="button" value="">
            Cancel
          </button>
          <button type="submit" class="button danger" value="yes">
            {confirmation.confirmLabel}
          </button>
        </div>
      </form>
    </Modal>
  );
}
