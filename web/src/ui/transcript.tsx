import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { App } from "../state/app.ts";
import type { Chat } from "../state/chat.ts";
import { IconButton } from "./controls.tsx";
import { TurnView, type TurnViewProps } from "./turn.tsx";
import { Welcome } from "./welcome.tsx";

/** How many turns are rendered initially, and added by each "Show earlier messages". */
const pageSize = 50;

function TurnRow({ startsContext, ...props }: TurnViewProps & { startsContext: boolean }): VNode {
  return useMemo(
    () => (
      <>
        {startsContext && <p class="context-start">The model’s memory begins here</p>}
        <TurnView {...props} />
      </>
    ),
    [props.turn, props.isLast, startsContext],
  );
}

/** The chat's turns. It stays scrolled to the end as they grow, unless the user has scrolled up. */
export function Transcript({ app, chat }: { app: App; chat: Chat }): VNode {
  const turns = chat.turns.value;
  const droppedTurnCount = chat.droppedTurnCount.value;
  const lastPageIndex = Math.max(0, turns.length - pageSize);
  const [requestedIndex, setRequestedIndex] = useState(lastPageIndex);
  const firstIndex = requestedIndex < turns.length ? requestedIndex : lastPageIndex;
  const [isScrolledUp, setIsScrolledUp] = useState(false);
  const scroller = useRef<HTMLDivElement>(null);
  const scrollState = useRef({ followsEnd: true, top: 0, viewportHeight: 0, distanceToEnd: 0 }).current;

  const scrollToEnd = (): void => {
    scrollState.followsEnd = true;
    scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  };
  const onScroll = (event: Event): void => {
    // A scroll event can arrive after unmounting has cleared the ref.
    const { scrollTop, scrollHeight, clientHeight } = event.currentTarget as HTMLElement;
    // A resize, as when a banner appears, also changes scrollTop.
    const isUserScrollUp = scrollTop < scrollState.top && clientHeight === scrollState.viewportHeight;
    if (scrollHeight - scrollTop - clientHeight < 8) scrollState.followsEnd = true;
    else if (isUserScrollUp) scrollState.followsEnd = false;
    scrollState.top = scrollTop;
    setIsScrolledUp(!scrollState.followsEnd);
  };
  const showEarlierTurns = (): void => {
    const { scrollTop, scrollHeight } = scroller.current as HTMLElement;
    scrollState.followsEnd = false;
    scrollState.distanceToEnd = scrollHeight - scrollTop;
    setRequestedIndex(Math.max(0, firstIndex - pageSize));
  };

  useLayoutEffect(() => {
    const element = scroller.current as HTMLElement;
    const observer = new ResizeObserver(() => {
      scrollState.viewportHeight = element.clientHeight;
      if (scrollState.followsEnd) scrollToEnd();
    });
    observer.observe(element);
    observer.observe(element.firstElementChild as Element);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    const { distanceToEnd } = scrollState;
    if (distanceToEnd) scroller.current?.scrollTo(0, scroller.current.scrollHeight - distanceToEnd);
    scrollState.distanceToEnd = 0;
    setRequestedIndex(firstIndex);
  }, [firstIndex]);
  const isSending = turns.at(-1)?.id === "";
  useLayoutEffect(() => {
    if (isSending) scrollToEnd();
  }, [isSending]);

  return (
    <div class="transcript" data-idle={chat.canSend.value}>
      <div class="scroller" ref={scroller} onScroll={onScroll}>
        <section class="column" aria-label="Conversation">
          {turns.length === 0 && chat.canSend.value && <Welcome app={app} chat={chat} />}
          {firstIndex > 0 && (
            <button type="button" class="button show-earlier" onClick={showEarlierTurns}>
              Show earlier messages ({firstIndex} more)
            </button>
          )}
          {turns.slice(firstIndex).map((turn, offset) => (
            <TurnRow
              key={turn.id}
              app={app}
              chat={chat}
              turn={turn}
              isLast={firstIndex + offset === turns.length - 1}
              startsContext={droppedTurnCount > 0 && firstIndex + offset === droppedTurnCount}
            />
          ))}
        </section>
      </div>
      {isScrolledUp && (
        <IconButton icon="down" label="Go to the latest message" class="scroll-to-end" onClick={scrollToEnd} />
      )}
    </div>
  );
}
