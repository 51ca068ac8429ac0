// Formats import results as sentences. The renderer and the job registry import this file, so it loads no Node module.
import { formatCount, formatList } from "../lib/format.ts";
import { formatSourceLocation } from "./import-issue.ts";
import {
  type ChangeCountsByType,
  type CodeInterpretationNotice,
  countWrittenRecords,
  type ImportNotice,
  type ImportResult,
  type RecordChangeCounts,
  type UndoImportResult,
} from "./import-result.ts";
import { VALUE_MEANING_TITLES } from "./mapping/value-meanings.ts";
import { RECORD_TYPES, type RecordType } from "./records/record-fields.ts";
import type { ImportSummary } from "./repositories/import-repository.ts";

const MAX_LISTED_FILE_COUNT = 5;

const RECORD_NOUNS: Record<RecordType, [singular: string, plural?: string]> = {
  note: ["note"],
  stay: ["stay"],
  diagnosis: ["encounter's diagnoses", "encounters' diagnoses"],
  person: ["patient record"],
  merger: ["patient ID merge"],
};

/** What undoing an import did to the records with each kind of change. */
const UNDO_VERBS = [
  ["deleted", "deleted"],
  ["added", "restored"],
  ["updated", "reverted"],
] as const;

const quoteColumn = (name: string) => `\`${name}\``;

/** Returns a phrase such as "notes.csv (40 rows) and stays.csv (52 rows)". */
export function formatImportedFiles(files: ImportSummary["files"]): string {
  const phrases = Array.from(
    Map.groupBy(files, ({ name }) => name),
    ([name, tables]) => {
      const rowCount = tables.reduce((sum, table) => sum + table.rowCount, 0);
      return `${name} (${formatCount(rowCount, "row")})`;
    },
  );
  const omittedCount = phrases.splice(MAX_LISTED_FILE_COUNT).length;
  if (omittedCount > 0) phrases.push(formatCount(omittedCount, "more file"));
  return formatList(phrases) || "no rows";
}

/** Returns a phrase such as "2 notes and 1 stay", or "" if no record has the `change`. */
function formatChangeCounts(counts: ChangeCountsByType, change: keyof RecordChangeCounts): string {
  const changedTypes = RECORD_TYPES.filter((recordType) => counts[recordType][change] > 0);
  return formatList(
    changedTypes.map((recordType) => formatCount(counts[recordType][change], ...RECORD_NOUNS[recordType])),
  );
}

function formatReadCounts({ readCounts, nonInpatientCount }: ImportResult): string[] {
  const phrases = RECORD_TYPES.flatMap((recordType) => {
    const { added, updated, unchanged } = readCounts[recordType];
    const recordCount = countWrittenRecords(readCounts[recordType]);
    if (recordCount === 0) return [];
    const phrase =
      recordType === "stay" && nonInpatientCount > 0
        ? formatCount(recordCount, "encounter")
        : formatCount(recordCount, ...RECORD_NOUNS[recordType]);
    return added === recordCount ? phrase : `${phrase} (${added} new, ${updated} changed, ${unchanged} unchanged)`;
  });
  const sentences = phrases.length > 0 ? [`Read ${formatList(phrases)}.`] : [];
  if (nonInpatientCount > 0) {
    const inpatientCount = countWrittenRecords(readCounts.stay) - nonInpatientCount;
    sentences.push(`Of the encounters, ${formatCount(inpatientCount, "is an inpatient stay", "are inpatient stays")}.`);
  }
  return sentences;
}

function formatCodeInterpretation({ meaning, columns, matchingValues, otherValues }: CodeInterpretationNotice): string {
  const title = meaning === "inpatient" ? meaning : VALUE_MEANING_TITLES[meaning].toLowerCase();
  const otherClause = otherValues.length > 0 ? `, and ${formatList(otherValues)} as not ${title}` : "";
  const values = formatList(matchingValues) || "no value";
  return `In column ${columns.map(quoteColumn).join(" or ")}, ${values} was interpreted as "${title}"${otherClause}.`;
}

export function formatNotice(notice: ImportNotice): string {
  switch (notice.kind) {
    case "codeInterpretation":
      return formatCodeInterpretation(notice);
    case "codeList":
      return `Column ${quoteColumn(notice.column)} was read with the code list “${notice.listTitle}”.`;
    case "supersededRows":
      return `Skipped ${formatCount(notice.rowCount, "row")} of ${notice.file} that a later version replaces.`;
    case "rowsJoinedAsLines":
      return `In ${notice.file}, a note's rows that are shorter than a fixed width were read as whole lines.`;
    case "riskScoreColumn":
      return `Column ${quoteColumn(notice.column)} looks like a risk score. To compare Triptych with it, make it a custom column (--custom-column).`;
    case "repairedTexts":
      return `Repaired ${formatCount(notice.textCount, "note")} that the study could no longer read.`;
    case "removedPatientErased":
      return "These files show that rows from an earlier import belong to a removed patient. Those rows are now erased.";
    case "removedPatientInFrozenModel":
      return "These files show that rows from an earlier import belong to a removed patient, and a frozen model was trained on them. Delete that model and import the files again, or remove the patient again (--delete-frozen).";
    case "headerRow":
      return `In ${notice.file}, row ${notice.rowNumber} was used as the header, and the rows above it were skipped.`;
    case "noClassColumn":
      return `The table with ${quoteColumn(notice.admissionColumn)} has no class column, so every row was treated as an inpatient stay.`;
    case "excelSerialDates":
      return `Column ${quoteColumn(notice.column)} has Excel serial numbers, which were read as dates.`;
    case "placeholderDates":
      return `Column ${quoteColumn(notice.column)} has placeholder dates, such as the year 9999 or 1900, which were read as missing.`;
    case "uncodedDiagnoses":
      return `In ${formatCount(notice.rowCount, "row")} of ${notice.file}, the diagnosis is free text with no ICD code, and was not used.`;
    case "ignoredFacts":
      return `Skipped ${formatCount(notice.factCount, "fact")} in ${notice.file}: only notes and diagnoses are used.`;
    case "unusedColumns": {
      const names = notice.columns.map(quoteColumn);
      if (notice.omittedCount > 0) names.push(`${notice.omittedCount} more`);
      return `Columns not used, in the table of ${notice.role}: ${formatList(names)}.`;
    }
    case "unreferencedBinaries":
      return `Skipped ${formatCount(notice.resourceCount, "Binary resource")} that no note in these files refers to.`;
    case "directoriesAsPatients":
      return "Documents in different folders have the same name, so each note ID includes its folder, and the folder name is used as the patient ID.";
    case "leadingZerosIgnored":
      return `${formatCount(notice.idCount, "ID was", "IDs were")} matched ignoring leading zeros.`;
  }
}

function formatRemovedPatients({ patientCount, rowCount, wereImported }: ImportResult["removedPatients"]): string {
  const patients = formatCount(patientCount, "patient who was removed", "patients who were removed");
  if (wereImported) return `Re-imported ${patients}.`;
  return (
    `Skipped ${patients} from this study, with ${formatCount(rowCount, "row")}. ` +
    "To import them, select “Re-import removed patients” in the preview (--include-removed)."
  );
}

/** Returns the sentences about what was read, changed, assumed and rejected. */
export function formatImportDetails(result: ImportResult): string[] {
  const { keptRowCount, clearedColumns, removedPatients, firstIssue } = result;
  const sentences = formatReadCounts(result);
  const deletedRecords = formatChangeCounts(result.totalCounts, "deleted");
  if (deletedRecords) sentences.push(`Deleted ${deletedRecords} from the study.`);
  if (keptRowCount > 0) sentences.push(`Kept ${formatCount(keptRowCount, "earlier row")} missing from these files.`);
  if (clearedColumns.length > 0)
    sentences.push(
      `Cleared the earlier values of ${formatList(clearedColumns.map(quoteColumn))}, as no column is mapped to them now.`,
    );
  if (removedPatients.patientCount > 0) sentences.push(formatRemovedPatients(removedPatients));
  sentences.push(...result.notices.map(formatNotice));
  if (result.issueCount > 0) {
    const rejected = formatCount(result.issueCount, "row, cell or file", "rows, cells or files");
    const example = firstIssue ? ` The first is ${formatSourceLocation(firstIssue)}: ${firstIssue.reason}` : "";
    sentences.push(`Rejected ${rejected}, each listed with its reason.${example}`);
  }
  return sentences;
}

/** Returns the details, and then the import's number. */
export function formatImportResult(result: ImportResult): string[] {
  const { importNumber } = result;
  const hasErasedRows = result.notices.some(({ kind }) => kind === "removedPatientErased");
  const conclusion =
    importNumber === null
      ? `${hasErasedRows ? "Nothing else changed" : "The study is unchanged"}, so no import was added.`
      : `This is import ${importNumber}.`;
  return [...formatImportDetails(result), conclusion];
}

export function formatUndoResult({ importNumber, changeCounts }: UndoImportResult): string[] {
  const clauses = UNDO_VERBS.flatMap(([change, verb]) => {
    const records = formatChangeCounts(changeCounts, change);
    return records ? `${verb} ${records}` : [];
  });
  const effect = clauses.length > 0 ? `That ${formatList(clauses)}.` : "Other imports contain all of its records.";
  return [`Import ${importNumber} is undone. ${effect}`];
}
