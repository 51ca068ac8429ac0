import { formatList } from "../../main/lib/format.ts";

/** Returns a copy of `items` that ends with `item` if `isMember`, and does not contain it otherwise. */
export function setMembership<Item>(items: Item[], item: Item, isMember: boolean): Item[] {
  const otherItems = items.filter((candidate) => candidate !== item);
  return isMember ? [...otherItems, item] : otherItems;
}

/** Formats at most `maxCount` of `items`, and says if there are more. */
export function formatTruncatedList(items: string[], maxCount: number): string {
  return formatList(items.slice(0, maxCount)) + (items.length > maxCount ? ", and more" : "");
}
