/** Returns, for example, "1 note" or "2,400 notes". */
export function formatCount(count: number, singular: string, plural = `${singular}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? singular : plural}`;
}

/** Returns "12.5%" for a `fraction` of 0.125. */
export function formatPercent(fraction: number, decimalPlaces = 1): string {
  return `${(100 * fraction).toFixed(decimalPlaces)}%`;
}

/** Returns "a, b and c", or "a, b or c" for a disjunction. */
export function formatList(items: Iterable<string>, type: "conjunction" | "disjunction" = "conjunction"): string {
  return new Intl.ListFormat("en-GB", { type }).format(items);
}

/** Returns, for example, "40 s", "12 min" or "3 h 5 min". The minimum is "1 s". */
export function formatDuration(seconds: number): string {
  if (seconds < 90) return `${Math.max(1, Math.round(seconds))} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Returns decimal megabytes or gigabytes. The minimum is "1 MB". */
export function formatBytes(byteCount: number): string {
  return byteCount < 1e9 ? `${Math.max(1, Math.round(byteCount / 1e6))} MB` : `${(byteCount / 1e9).toFixed(1)} GB`;
}
