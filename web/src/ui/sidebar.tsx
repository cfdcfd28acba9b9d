import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import type { App } from "../state/app.ts";
import { confirmDeleteAllChats, confirmDeleteChat, confirmSignOut, importChat } from "../state/commands.ts";
import { getChatLink } from "../state/route.ts";
import { Icon, IconButton } from "./controls.tsx";
import { focusComposer } from "./keyboard.ts";

interface SidebarProps {
  app: App;
  /** Present when the sidebar is a drawer over the chat. */
  closeDrawer?(): void;
}

interface ChatRowProps extends SidebarProps {
  id: string;
  title: string;
  isDeletable: boolean;
  children: ComponentChildren;
}

function ChatRow({ app, closeDrawer, id, title, isDeletable, children }: ChatRowProps): VNode {
  return (
    <li>
      <a href={getChatLink(id)} aria-current={id === app.openChat.value?.id ? "page" : undefined} onClick={closeDrawer}>
        {children}
      </a>
      {isDeletable && (
        <IconButton
          icon="trash"
          label={`Delete “${title}”`}
          onClick={() => confirmDeleteChat(app, id, title, focusComposer)}
        />
      )}
    </li>
  );
}

function ChatList(props: SidebarProps): VNode {
  const localChats = props.app.localChats.value;
  const listedChats = props.app.listedChats.value;
  return (
    <ul class="chats">
      {localChats.map(({ id, title, isNew }) => (
        <ChatRow key={id} {...props} id={id} title={title.value} isDeletable={!isNew.value}>
          <span class="truncate">
            {title.value}
            <small class="local-label">{isNew.value ? "Not sent" : "Only in this tab"}</small>
          </span>
        </ChatRow>
      ))}
      {listedChats.map(({ id, title, busy }) => (
        <ChatRow key={id} {...props} id={id} title={title || id} isDeletable>
          {busy && <span class="pulse" role="img" aria-label="Answering:" />}
          <span class="truncate">{title || id}</span>
        </ChatRow>
      ))}
      {localChats.length + listedChats.length === 0 && <li class="placeholder">Your chats will appear here.</li>}
    </ul>
  );
}

export function Sidebar({ app, closeDrawer }: SidebarProps): VNode {
  const fileInput = useRef<HTMLInputElement>(null);
  const model = app.connection.status.value?.model;
  const openNewChat = (): void => {
    closeDrawer?.();
    app.navigateToChat();
    focusComposer();
  };
  const importSelectedFile = async (input: HTMLInputElement): Promise<void> => {
    if (input.files?.[0]) await importChat(app, input.files[0]);
    input.value = "";
    closeDrawer?.();
  };
  return (
    <nav class="sidebar" aria-label="Chats">
      <div class="brand">
        <img src="assets/icon.svg" alt="" width={26} height={26} />
        <span>Hearth</span>
        {closeDrawer && <IconButton icon="close" label="Close the list" onClick={closeDrawer} />}
      </div>
      <button type="button" class="button new-chat" onClick={openNewChat}>
        <Icon name="plus" /> New chat
      </button>
      <ChatList app={app} closeDrawer={closeDrawer} />
      <div class="sidebar-footer">
        <input
          ref={fileInput}
          type="file"
          accept=".json,application/json"
          hidden
          onChange={(event) => importSelectedFile(event.currentTarget)}
        />
        <button type="button" class="row" onClick={() => fileInput.current?.click()}>
          <Icon name="import" /> Import a chat
        </button>
        <button type="button" class="row" onClick={() => confirmDeleteAllChats(app, closeDrawer)}>
          <Icon name="trash" /> Delete all chats
        </button>
        {app.connection.hasToken && (
          <button type="button" class="row" onClick={() => confirmSignOut(app)}>
            <Icon name="signOut" /> Sign out
          </button>
        )}
        {model && (
          <p class="model" data-state={model.state} title={`${model.name}: ${model.state}`}>
            <span class="truncate">{model.name.replace(/^.*[/\\]|\.gguf$/gi, "")}</span>
          </p>
        )}
      </div>
    </nav>
  );
}
