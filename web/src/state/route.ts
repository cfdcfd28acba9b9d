// The URL fragment: `#chat=ID` names the open chat, and `#token=TOKEN` signs in.

const getFragmentParameter = (name: string): string => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";

export const getChatLink = (id: string): string => `#chat=${id}`;

const getUrl = (id: string | undefined): string => (id ? getChatLink(id) : location.pathname);

export const getRouteToken = (): string => getFragmentParameter("token");

/** Returns undefined unless the fragment has a valid session id. */
export const getRouteChatId = (): string | undefined =>
  /^(?!\.\.?$)[\w.-]{1,128}$/.exec(getFragmentParameter("chat"))?.[0];

export function replaceRoute(id: string | undefined): void {
  history.replaceState(null, "", getUrl(id));
}

export function pushRoute(id: string | undefined): void {
  if (getRouteChatId() !== id) history.pushState(null, "", getUrl(id));
}
