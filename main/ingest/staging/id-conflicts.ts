// Finds the encounter and note IDs that an import would take from another patient or site.
import { formatCount } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { formatSourceLocation } from "../import-issue.ts";
import { SITE_PLACEHOLDER } from "../import-options.ts";
import { AmbiguousImportError, createQuestion } from "../import-question.ts";
import { parseMergerKey } from "../ingest-serializers.ts";
import { PatientMergers } from "../patient-mergers.ts";
import type { RecordFields } from "../records/record-fields.ts";
import { mergeStaySegments } from "../records/stay-segments.ts";
import { listMergerPairs } from "../repositories/patient-repository.ts";
import { hasRecords, RecordTable } from "../repositories/record-repository.ts";
import type { StagedImport, StagedRow } from "./staged-import.ts";

type IdentifiedType = "stay" | "note" | "diagnosis";

const differsIn = (column: string, first: RecordFields, second: RecordFields) =>
  Boolean(first[column] && second[column]) && first[column] !== second[column];

function formatOwner({ patient_id: patientId, site }: RecordFields): string {
  return [patientId && `patient ${patientId}`, site && `at ${site}`].filter(Boolean).join(" ");
}

/** Throws an AmbiguousImportError if a staged ID is another patient's or site's: in the study, or in another of the files. */
export function requireDistinctIds(db: Database, staged: StagedImport): void {
  const mergers = new PatientMergers([...listMergerPairs(db), ...staged.rows.merger.keys().map(parseMergerKey)]);
  const isOtherRecord = (recordType: IdentifiedType, first: RecordFields, second: RecordFields) => {
    const isOtherPatient =
      differsIn("patient_id", first, second) &&
      mergers.getSurvivingId(String(first.patient_id)) !== mergers.getSurvivingId(String(second.patient_id));
    const isOtherSite = differsIn("site", first, second);
    // The same text under another patient or site is a correction.
    if (recordType === "note") return (isOtherPatient || isOtherSite) && differsIn("body_id", first, second);
    return (
      isOtherPatient || (isOtherSite && differsIn("admitted", first, second) && !mergeStaySegments([first, second]))
    );
  };

  const rows: string[][] = [];
  const isStudyEmpty = !hasRecords(db, "stay") && !hasRecords(db, "note");
  let hasSitesInOneImport = false;
  for (const recordType of ["stay", "note", "diagnosis"] as const) {
    // A diagnosis is compared with its stay.
    const studyRecords = new RecordTable(db, recordType === "note" ? "note" : "stay");
    for (const [key, stagedRows] of staged.rows[recordType]) {
      if (stagedRows.length === 1 && isStudyEmpty) continue;
      if (recordType === "diagnosis" && staged.rows.stay.has(key)) continue;
      const addConflict = (row: StagedRow, earlier: RecordFields, earlierSource: string) =>
        rows.push([
          `${recordType === "note" ? "note" : "encounter"} ${key}`,
          `${formatOwner(earlier)} in ${earlierSource}`,
          `${formatOwner(row.fields)} in ${formatSourceLocation(row)}`,
        ]);
      const record = studyRecords.find(key);
      const takeoverRow = record && stagedRows.find(({ fields }) => isOtherRecord(recordType, record, fields));
      if (record && takeoverRow) {
        addConflict(takeoverRow, record, "the study");
        continue;
      }
      // Within one table of one site, such rows are rejected as conflicting duplicates.
      const firstRow = stagedRows[0]!;
      const rivalRow = stagedRows.find(
        ({ origin, fields }) =>
          (differsIn("site", firstRow.fields, fields) ||
            (origin !== firstRow.origin && origin.role === firstRow.origin.role)) &&
          isOtherRecord(recordType, firstRow.fields, fields),
      );
      if (!rivalRow) continue;
      hasSitesInOneImport ||= differsIn("site", firstRow.fields, rivalRow.fields);
      addConflict(rivalRow, firstRow.fields, formatSourceLocation(firstRow));
    }
  }
  if (rows.length === 0) return;
  throw new AmbiguousImportError(
    createQuestion({
      option: "idConflicts",
      text: `${formatCount(rows.length, "encounter or note ID already belongs", "encounter or note IDs already belong")} to another patient or site.`,
      header: ["ID", "Belongs to", "Is now given to"],
      rows,
      choices: hasSitesInOneImport ? [SITE_PLACEHOLDER] : [],
    }),
  );
}
