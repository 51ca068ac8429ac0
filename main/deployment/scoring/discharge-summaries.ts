// Decides whether a note can stand for its stay's discharge. In the cohort, any note may; on a list, an admission-day
// nursing note would give a risk that looks like a summary's.
import type { CohortNote, InpatientStay } from "../../cohort/assemble.ts";
import { isDischargeSummaryType } from "../../cohort/note-selection.ts";
import { type Timestamp, toEpochDay } from "../../lib/calendar.ts";

/** What the metadata says about a note. The stay's dates are null if it has none. */
export interface NoteDescription {
  site: string | null;
  type: string | null;
  filed: Timestamp | null;
  admitted: Timestamp | null;
  discharged: Timestamp | null;
}

export type SummaryPredicate = (note: CohortNote, stay: InpatientStay | undefined) => boolean;

const SUMMARY_KIND = "summary";
const UNTYPED_KIND = "untyped";
const UNTYPED_ADMISSION_KIND = "untyped, at admission";
/** Types that are not discharge summaries under any site's name for those. */
const OTHER_NOTE_TYPE = /nurs|admi|progress|consult|addend|social|history and physical|h ?& ?p\b/i;
/** A kind of note is a site's discharge note if at least this fraction of its stays use it. */
const MIN_USUAL_KIND_FRACTION = 0.25;
/** An untyped note is an admission note if it was filed by this day of the stay, and this long before the discharge. */
const ADMISSION_NOTE_DAYS = { maxAfterAdmission: 1, minBeforeDischarge: 3 };

function getNoteKind({ type, filed, admitted, discharged }: NoteDescription): string {
  if (type !== null) return isDischargeSummaryType(type) ? SUMMARY_KIND : `type ${type.toLowerCase()}`;
  if (!filed || !admitted || !discharged) return UNTYPED_KIND;
  const isAdmissionNote =
    toEpochDay(filed) - toEpochDay(admitted) <= ADMISSION_NOTE_DAYS.maxAfterAdmission &&
    toEpochDay(discharged) - toEpochDay(filed) >= ADMISSION_NOTE_DAYS.minBeforeDischarge;
  return isAdmissionNote ? UNTYPED_ADMISSION_KIND : UNTYPED_KIND;
}

/** Returns the kinds that are usual at any site. */
function findUsualKinds(notes: NoteDescription[]): Set<string> {
  const usualKinds = new Set<string>();
  for (const siteNotes of Map.groupBy(notes, ({ site }) => site).values())
    for (const [kind, { length }] of Map.groupBy(siteNotes, getNoteKind))
      if (length >= MIN_USUAL_KIND_FRACTION * siteNotes.length) usualKinds.add(kind);
  return usualKinds;
}

/**
 * The predicate accepts a discharge summary, an untyped note unless it dates from the admission, and any kind of note
 * that is usual in the study's cohort. `sampleCohortNotes` is called at most once, and only if it is needed.
 */
export function createSummaryPredicate(
  dropNotes: CohortNote[],
  sampleCohortNotes: () => NoteDescription[],
): SummaryPredicate {
  const dropHasSummaryType = dropNotes.some(({ type }) => type !== null && isDischargeSummaryType(type));
  let usualKinds: Set<string> | undefined;
  return (note, stay) => {
    const kind = getNoteKind({ ...note, admitted: stay?.admitted ?? null, discharged: stay?.discharged ?? null });
    if (kind === SUMMARY_KIND || kind === UNTYPED_KIND) return true;
    usualKinds ??= findUsualKinds(sampleCohortNotes());
    if (usualKinds.has(kind)) return true;
    // If neither the cohort nor the drop shows the site's name for a summary, any type that could be one is accepted.
    const isTypeNameKnown =
      dropHasSummaryType || [...usualKinds].some((usualKind) => !usualKind.startsWith(UNTYPED_KIND));
    return note.type !== null && !isTypeNameKnown && !OTHER_NOTE_TYPE.test(note.type);
  };
}
