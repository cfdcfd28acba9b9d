import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

// Strokes on a 24-unit grid.
const iconPaths = {
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M11 9h7a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2v-7a2 2 0 0 1 2-2zM5 15l-1-1V6a2 2 0 0 1 2-2h8l1 1",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  export: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14",
  fork: "M12 21v-8L5 5M12 13l7-8M5 10V5h5M19 10V5h-5",
  import: "M12 15V4M7.5 8.5L12 4l4.5 4.5M5 20h14",
  menu: "M4 7h16M4 12h16M4 17h10",
  plus: "M12 5v14M5 12h14",
  regenerate: "M19.5 14A7.7 7.7 0 1 1 19 9M20 4v5h-5",
  send: "M12 19V5M6 11l6-6 6 6",
  signOut: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  stop: "M6.5 6.5h11v11h-11z",
  timer: "M12 6a7.5 7.5 0 1 0 .01 0zM12 10v3.5l2 1.5M10 3h4",
  tool: "M13 3L5 13.5h6L10.5 21 19 10h-6.5z",
  trash: "M4 7h16M9.5 7V4h5v3M6.5 7l1 13h9l1-13M10.5 11v5M13.5 11v5",
};

type IconName = keyof typeof iconPaths;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={iconPaths[name]} fill={name === "stop" ? "currentColor" : undefined} />
    </svg>
  );
}

interface IconButtonProps {
  icon: IconName;
  label: string;
  class?: string;
  disabled?: boolean;
  pressed?: boolean;
  onClick(): void;
}

export function IconButton({ icon, label, class: className = "", disabled, pressed, onClick }: IconButtonProps): VNode {
  return (
    <button
      type="button"
      class={`icon-button ${className}`}
      title={label}
      aria-label={label}
      aria-pressed={pressed}
      disabled={disabled}
      onClick={onClick}
    >
      <Icon name={icon} />
    </button>
  );
}

/** Absent where the browser gives the page no clipboard, as over plain HTTP from another machine. */
export function CopyButton({ text, label }: { text: string; label: string }): VNode | null {
  const [outcome, setOutcome] = useState<"Copied" | "The browser denied clipboard access">();
  useEffect(() => {
    if (!outcome) return;
    const timer = setTimeout(() => setOutcome(undefined), 1500);
    return () => clearTimeout(timer);
  }, [outcome]);
  if (!navigator.clipboard) return null;
  const copyText = (): Promise<void> =>
    navigator.clipboard.writeText(text).then(
      () => setOutcome("Copied"),
      () => setOutcome("The browser denied clipboard access"),
    );
  const icon = outcome === "Copied" ? "check" : outcome ? "close" : "copy";
  return <IconButton icon={icon} label={outcome ?? label} onClick={copyText} />;
}
