const maxListLength = 5;

export const formatCount = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const truncateText = (text: string, maxLength: number): string =>
  text.length > maxLength ? `${text.slice(0, maxLength)}…` : text;

/** Joins `items` into an English list, and abbreviates those after the first `maxListLength` to a count. */
export function formatList(items: string[]): string {
  const omittedCount = items.length - maxListLength;
  const shown = omittedCount > 0 ? [...items.slice(0, maxListLength), `${omittedCount} more`] : items;
  return new Intl.ListFormat("en-GB").format(shown);
}
