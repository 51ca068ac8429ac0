// The window imports this module, so it must not import Node modules.
import { ALL_SITES } from "../cohort/rules.ts";

/** In code points. */
const MAX_COLUMN_TITLE_LENGTH = 30;
const ELLIPSIS = "… ";

export function formatSiteTitle(site: string): string {
  return site === ALL_SITES ? "All sites" : site;
}

/** Truncates a long site name in the middle, because either end may be what distinguishes it from another. */
export function formatSiteColumnTitle(site: string): string {
  const characters = Array.from(formatSiteTitle(site));
  if (characters.length <= MAX_COLUMN_TITLE_LENGTH) return characters.join("");
  const prefixLength = MAX_COLUMN_TITLE_LENGTH / 2;
  const prefix = characters.slice(0, prefixLength).join("");
  const suffix = characters.slice(ELLIPSIS.length - prefixLength).join("");
  return prefix.trim() + ELLIPSIS + suffix.trim();
}

export function formatSectionTitle({ title, site }: { title: string; site?: string }): string {
  return site ? `${site}: ${title.toLowerCase()}` : title;
}
