// Applies all three sources of excluded text to the cohort's notes, and stores what was found.
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import { hashJson } from "../../lib/hash.ts";
import type { Database } from "../../storage/study.ts";
import type { EligibleRow } from "../assemble.ts";
import { countLeakageBySite, type DetectedLeakage, type LeakingRow } from "../leakage/detection.ts";
import { createPassageWriter, passageSummarySetting } from "../leakage/leakage-repository.ts";
import { PADDING_GROUP_ID, type PassageGroup, type RedactionPolicy } from "../leakage/redaction-policy.ts";
import { createRedactedTextWriter, filterRedactedPassages } from "../leakage/redaction.ts";
import type { TextSpan } from "../leakage/text-spans.ts";
import type { CohortOverview } from "../overview.ts";
import { MIN_PATIENT_COUNT } from "../rules.ts";
import { isTrainOrDev } from "../splits.ts";
import type { BoilerplateFindings } from "./boilerplate.ts";
import { createTextRedactor } from "./text-redactor.ts";

export interface PassageGroupSummary extends PassageGroup {
  /** Whether the evidence of label leakage is strong enough to redact the group by default. */
  isConclusive: boolean;
  /** Eligible notes with a passage of this group. It is an estimate for boilerplate that is not skipped. */
  noteCount: number;
  /** Those of them in train and dev. */
  trainDevNoteCount: number;
  /** Those of them in train and dev that are labeled as readmitted. */
  trainDevPositiveCount: number;
}

export interface PassageSummary extends RedactionPolicy {
  groups: PassageGroupSummary[];
}

export type CohortRedactionResult = Pick<CohortOverview, "leakageCounts" | "userRedactedNoteCount" | "redactionHash">;

function summarizeGroup(group: PassageGroup & Partial<PassageGroupSummary>, rows: EligibleRow[]): PassageGroupSummary {
  const trainDevRows = rows.filter(isTrainOrDev);
  const isEstimated = group.source === "boilerplate" && !group.isRedacted;
  return {
    ...group,
    isConclusive: group.isConclusive ?? false,
    isRare: group.source === "user" && new Set(rows.map(({ patient_id }) => patient_id)).size < MIN_PATIENT_COUNT,
    noteCount: (isEstimated ? group.noteCount : undefined) ?? rows.length,
    trainDevNoteCount: trainDevRows.length,
    trainDevPositiveCount: trainDevRows.filter(({ label }) => label === 1).length,
  };
}

function isCovered({ start, end }: TextSpan, spans: TextSpan[]): boolean {
  return spans.some((span) => span.start <= start && end <= span.end);
}

/** Points each affected row's `note` at its redacted text. Call it inside the build's transaction. */
export function redactCohortNotes(
  db: Database,
  eligibleRows: EligibleRow[],
  leakage: DetectedLeakage,
  otherGroups: (PassageGroup | BoilerplateFindings["groups"][number])[],
): CohortRedactionResult {
  const groups = [...leakage.groups, ...otherGroups];
  const readText = createTextReader(db);
  const redactText = createTextRedactor(groups);
  const writeRedactedText = createRedactedTextWriter(db);
  const writePassages = createPassageWriter(db);
  const readsEveryNote = otherGroups.some(({ isRedacted }) => isRedacted);
  // Reading in storage order decrypts each page once.
  const rows = (readsEveryNote ? eligibleRows : [...leakage.passagesByRow.keys()]).toSorted(
    (a, b) => a.note.body_id - b.note.body_id,
  );
  const rowsByGroupId = new Map(groups.map(({ id }) => [id, [] as EligibleRow[]]));
  const leakingRows: LeakingRow[] = [];
  const redactedRows: EligibleRow[] = [];

  for (const row of rows) {
    const leakagePassages = leakage.passagesByRow.get(row) ?? [];
    const leakageSpans = filterRedactedPassages(leakagePassages, groups);
    const originalText = readText(row.note.body_id);
    const { text, passages, hasPadding } = redactText(originalText, leakageSpans);
    const allPassages = [...leakagePassages, ...passages];
    writePassages(row.note, allPassages);
    for (const groupId of new Set(allPassages.map((passage) => passage.groupId))) rowsByGroupId.get(groupId)!.push(row);
    if (hasPadding) rowsByGroupId.get(PADDING_GROUP_ID)!.push(row);
    const isRetained = leakagePassages.some(
      (passage) => !leakageSpans.includes(passage) && !isCovered(passage, passages),
    );
    if (isRetained || leakageSpans.length > 0)
      leakingRows.push({ row, isRedacted: leakageSpans.length > 0, isRetained });
    if (text === originalText) continue;
    row.note = writeRedactedText(row.note, text);
    redactedRows.push(row);
  }

  passageSummarySetting.write(db, {
    groups: groups.map((group) => summarizeGroup(group, rowsByGroupId.get(group.id)!)),
    dateOrder: leakage.dateOrder,
  });
  const userRows = groups.flatMap(({ id, source }) => (source === "user" ? rowsByGroupId.get(id)! : []));
  return {
    leakageCounts: countLeakageBySite(leakingRows),
    userRedactedNoteCount: new Set(userRows).size,
    redactionHash:
      redactedRows.length > 0 ? hashJson(redactedRows.map(({ note }) => [note.note_id, note.body_id])) : null,
  };
}
