import type { Download } from "@hearth/client";
import type { VNode } from "preact";
import type { App } from "../state/app.ts";
import type { Chat } from "../state/chat.ts";
import { restoreChat } from "../state/commands.ts";
import { formatCount, formatList, truncateText } from "../state/format.ts";
import type { LossReason, MissingChat } from "../state/loss-tracker.ts";
import { IconButton } from "./controls.tsx";
import { SignInForm } from "./sign-in.tsx";

const formatMegabytes = (bytes: number): string => Math.round(bytes / 1e6).toLocaleString("en");

/** The steps that `Download.what` can name which are not downloads. */
const preparationLabels: Record<string, string> = {
  converter: "Installing the model converter",
  conversion: "Converting the model",
  quantization: "Quantizing the model",
};

function formatProgress({ what, done, total }: Download): string {
  if (what in preparationLabels) return total > 0 ? `${Math.floor((100 * done) / total)}%` : "";
  return total > 0 ? `${formatMegabytes(done)} of ${formatMegabytes(total)} MB` : `${formatMegabytes(done)} MB`;
}

/** Why the server cannot answer yet, if it cannot. */
export function ServerBanner({ app }: { app: App }): VNode | null {
  const model = app.connection.status.value?.model;
  const isOffline = app.connection.isOffline.value;
  if (isOffline || model?.state === "failed") {
    return (
      <div class="banner error" role="alert">
        <p>{isOffline ? "Hearth is not answering. Trying again…" : `The model failed: ${model?.error}`}</p>
      </div>
    );
  }
  if (model?.state !== "downloading" && model?.state !== "loading") return null;
  const { download } = model;
  const step = download?.what ?? "model";
  const label =
    model.state === "loading" ? "Loading the model" : (preparationLabels[step] ?? `Downloading the ${step}`);
  return (
    <div class="banner">
      <p role="status">{label}. A message sent now will wait for it.</p>
      {download && <small>{formatProgress(download)}</small>}
      {download?.total ? (
        <progress aria-label={label} value={download.done} max={download.total} />
      ) : (
        <progress key="unknown" aria-label={label} />
      )}
    </div>
  );
}

export function SignInBanner({ app }: { app: App }): VNode | null {
  if (!app.connection.needsSignIn.value) return null;
  return (
    <div class="banner error">
      <p role="alert">
        <strong>The server no longer accepts this token.</strong> What is on this page is kept.
      </p>
      <SignInForm app={app} />
    </div>
  );
}

export function NoticeBanner({ app }: { app: App }): VNode | null {
  if (!app.notice.value) return null;
  const dismissNotice = (): void => {
    app.notice.value = "";
  };
  return (
    <div class="banner" role="alert">
      <p>{app.notice.value}</p>
      <IconButton icon="close" label="Dismiss" onClick={dismissNotice} />
    </div>
  );
}

const lossCauses: Record<LossReason, string> = {
  evicted: "evicted because the server reached its session or memory limit",
  restarted: "lost when Hearth restarted",
  unknown: "removed from the server for an unknown reason",
};

function describeChat({ title, updatedAt }: MissingChat): string {
  if (title) return `“${truncateText(title, 40)}”`;
  return `one last changed ${new Date(updatedAt).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" })}`;
}

/** Which chats the server has lost, why, and what the user can do. */
export function LostChatsBanner({ app, chat }: { app: App; chat: Chat }): VNode | null {
  const lostChats = app.losses.lostChats.value;
  if (lostChats.every(({ id }) => id === chat.id)) return null; // MissingChatBanner covers the open chat.
  const groups = Map.groupBy(lostChats, ({ reason }) => reason as LossReason);
  const hasLocalCopy = app.localChats.value.some((local) => local.lossReason.value && !local.isEmpty.value);
  return (
    <div class="banner error" role="alert">
      <p>
        {[...groups].map(([reason, chats]) => {
          const subject = `${formatCount(chats.length, "chat")} ${chats.length === 1 ? "was" : "were"}`;
          return `${subject} ${lossCauses[reason]}: ${formatList(chats.map(describeChat))}. `;
        })}
        {hasLocalCopy && "Open those marked “Only in this tab” to restore them. "}
        Export a chat to keep it, and import the file to get it back.
        {groups.has("evicted") && " To keep more chats, start Hearth with a higher --max-sessions or --history-bytes."}
      </p>
      <IconButton icon="close" label="Dismiss lost chats" onClick={() => app.losses.dismissLosses()} />
    </div>
  );
}

export function MissingChatBanner({ app, chat }: { app: App; chat: Chat }): VNode | null {
  const reason = chat.lossReason.value;
  if (!reason) return null;
  return (
    <div class="banner error" role="alert">
      <p>
        <strong>This chat is no longer on the server.</strong>{" "}
        {reason === "unknown" ? "Hearth has no record of it." : `It was ${lossCauses[reason]}.`}
      </p>
      {chat.isEmpty.value ? (
        <button type="button" class="button primary" onClick={() => app.removeChats((id) => id === chat.id)}>
          Start a new chat
        </button>
      ) : (
        <button type="button" class="button primary" onClick={() => restoreChat(app, chat)}>
          Restore from this page
        </button>
      )}
    </div>
  );
}
