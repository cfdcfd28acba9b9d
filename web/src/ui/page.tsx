import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { App } from "../state/app.ts";
import type { Chat } from "../state/chat.ts";
import { confirmDeleteChat, exportChat } from "../state/commands.ts";
import { LostChatsBanner, MissingChatBanner, NoticeBanner, ServerBanner, SignInBanner } from "./banners.tsx";
import { Composer } from "./composer.tsx";
import { IconButton } from "./controls.tsx";
import { focusComposer } from "./keyboard.ts";
import { ConfirmationDialog, Modal } from "./modal.tsx";
import { Sidebar } from "./sidebar.tsx";
import { SignInForm } from "./sign-in.tsx";
import { Transcript } from "./transcript.tsx";

function Toolbar({ app, chat, openDrawer }: { app: App; chat: Chat; openDrawer(): void }): VNode {
  const showsTimings = app.showsTimings.value;
  const title = chat.title.value;
  return (
    <header class="toolbar">
      <IconButton icon="menu" label="Open the list of chats" class="narrow-only" onClick={openDrawer} />
      <h1 class="truncate">{chat.isLoaded.value ? title : "Loading…"}</h1>
      <IconButton
        icon="timer"
        label="Show timings"
        pressed={showsTimings}
        onClick={() => app.setShowsTimings(!showsTimings)}
      />
      {!chat.isEmpty.value && (
        <>
          <IconButton icon="export" label="Export chat" onClick={() => exportChat(app, chat)} />
          <IconButton
            icon="trash"
            label="Delete chat"
            onClick={() => confirmDeleteChat(app, chat.id, title, focusComposer)}
          />
        </>
      )}
    </header>
  );
}

function Workspace({ app, chat }: { app: App; chat: Chat }): VNode {
  const [isDrawerOpen, setIsDrawerOpen] = useState(false);
  const confirmation = app.confirmation.value;
  const closeConfirmation = (): void => {
    app.confirmation.value = undefined;
  };
  return (
    <div class="workspace">
      <button type="button" class="button skip-link" onClick={() => document.getElementById("message")?.focus()}>
        Skip to the message box
      </button>
      <Sidebar app={app} />
      <main>
        <Toolbar app={app} chat={chat} openDrawer={() => setIsDrawerOpen(true)} />
        {chat.isLoaded.value ? <Transcript key={chat.id} app={app} chat={chat} /> : <div class="transcript" />}
        <div class="chat-footer">
          <ServerBanner app={app} />
          <SignInBanner app={app} />
          <LostChatsBanner app={app} chat={chat} />
          <MissingChatBanner app={app} chat={chat} />
          <NoticeBanner app={app} />
          <Composer key={chat.id} chat={chat} />
        </div>
        <div class="sr-only" aria-live="polite">
          {app.announcement}
        </div>
      </main>
      {isDrawerOpen && (
        <Modal label="List of chats" class="drawer" onClose={() => setIsDrawerOpen(false)}>
          <Sidebar app={app} closeDrawer={() => document.querySelector<HTMLDialogElement>(".drawer")?.close()} />
        </Modal>
      )}
      {confirmation && <ConfirmationDialog confirmation={confirmation} onClose={closeConfirmation} />}
    </div>
  );
}

export function Page({ app }: { app: App }): VNode {
  const chat = app.openChat.value;
  if (chat) return <Workspace app={app} chat={chat} />;
  const needsSignIn = app.connection.needsSignIn.value;
  return (
    <main class="start-page">
      <img src="assets/icon.svg" alt="" width={48} height={48} />
      <h1>{needsSignIn ? "Sign in to Hearth" : "Hearth"}</h1>
      {needsSignIn && <SignInForm app={app} />}
      <ServerBanner app={app} />
      <NoticeBanner app={app} />
    </main>
  );
}
