import { parseDate } from "../parsing/dates.ts";
import type { UnparsedRow } from "./row-stager.ts";

const VERSION_COLLATOR = new Intl.Collator("en", { numeric: true });

/** Orders a note's versions, which are numbers or times of change. Returns a positive number if `first` is the later. */
export function compareVersions(first: string, second: string): number {
  if (first === second) return 0;
  const firstDates = /\D/.test(first) ? parseDate(first) : undefined;
  const secondDates = firstDates && parseDate(second);
  // A note's versions are close in time, so the date order is the one that puts them closer.
  const [gapMs] = (["mdy", "dmy"] as const)
    .flatMap((order) => (firstDates?.[order] && secondDates?.[order] ? [[firstDates[order], secondDates[order]]] : []))
    .map(([firstTime = "", secondTime = ""]) => Date.parse(firstTime) - Date.parse(secondTime))
    .sort((firstGap, secondGap) => Math.abs(firstGap) - Math.abs(secondGap));
  return gapMs ?? VERSION_COLLATOR.compare(first, second);
}

/** Returns the rows that no row with the same note ID and a later version supersedes. */
export function selectLatestVersions(rows: UnparsedRow[]): UnparsedRow[] {
  const latestVersions = new Map<string, string>();
  for (const { cells } of rows) {
    const { note_id: noteId, version } = cells;
    if (noteId && version && compareVersions(version, latestVersions.get(noteId) ?? "") > 0)
      latestVersions.set(noteId, version);
  }
  return rows.filter(({ cells }) => (latestVersions.get(cells.note_id ?? "") ?? cells.version) === cells.version);
}
