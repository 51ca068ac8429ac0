// Matches an import's files to the earlier files that they replace, and finds the rows and columns that are now missing.
import { posix } from "node:path";
import { formatCount, formatList } from "../lib/format.ts";
import { formatSourceLocation } from "./import-issue.ts";
import type { ImportOptions } from "./import-options.ts";
import { AmbiguousImportError, createQuestion } from "./import-question.ts";
import { isSameHeader } from "./mapping/columns.ts";
import {
  type FieldValue,
  formatSubject,
  RECORD_TYPES,
  type RecordFields,
  type RecordType,
} from "./records/record-fields.ts";
import type { ImportedFile } from "./repositories/import-repository.ts";
import type { ImportedRowRepository, StoredImportedRow } from "./repositories/imported-row-repository.ts";
import type { StagedFile, StagedImport } from "./staging/staged-import.ts";

type MissingRowPolicy = ImportOptions["missingRowPolicy"];

export interface ReimportDiff {
  /** Each earlier file with the new file that replaces it. */
  replacements: Map<ImportedFile, StagedFile>;
  /** Earlier rows that are missing from the new files and must be dropped. */
  droppedRows: StoredImportedRow[];
  /** The subjects of the missing rows that are kept. */
  keptSubjects: Set<string>;
  /** The columns of earlier files that are no longer mapped. */
  unmappedColumns: Map<ImportedFile, string[]>;
}

/** How the records of one earlier file compare with the new files. */
interface FileOverlap {
  recordCount: number;
  /** How many of those records each new file contains. */
  matchCounts: Map<StagedFile, number>;
  missingRows: StoredImportedRow[];
  /** Missing stays with a generated key that resemble a new stay with a generated key. */
  correctedRows: StoredImportedRow[];
}

interface SimilarRow {
  origin: StagedFile;
  hasGeneratedKey: boolean;
}

/** Two files of such a role with the same keys are the same table. Two detail tables can describe different things. */
const PRIMARY_ROLES = ["notes", "stays", "facts"];
/** Record fields that the user cannot unmap. */
const INTERNAL_COLUMNS = new Set([
  "body_id",
  "length",
  "admitted",
  "discharged",
  "deleted",
  "unread",
  "unnamed",
  "doubt",
  "folder",
]);
/** The record fields that are derived from an import field, besides the one with its name. */
const DERIVED_COLUMNS: Record<string, string[]> = {
  class: ["inpatient", "emergency"],
  disposition: ["died", "transferred", "on_leave", "against_advice"],
  admission_type: ["planned"],
  codes: ["principal"],
};
const RECORD_LABELS: Record<RecordType, string> = {
  note: "note",
  stay: "stay",
  diagnosis: "diagnoses of",
  person: "patient",
  merger: "merger",
};
const MAX_LISTED_FILE_COUNT = 3;

const getBaseName = (file: ImportedFile | StagedFile) => posix.basename(file.name);
const hasSameBaseName = (earlier: ImportedFile, file: StagedFile) => getBaseName(earlier) === getBaseName(file);
const hasSameHeader = (earlier: ImportedFile, file: StagedFile) =>
  Boolean(earlier.header && file.header && isSameHeader(earlier.header, file.header));
const toDateText = (timestamp: FieldValue | undefined) => String(timestamp ?? "").slice(0, 10);

/** Returns keys that identify a row without an ID after a correction: a stay's dates, or a note's text or filing time. */
function listSimilarityKeys(role: string, recordType: RecordType, fields: RecordFields): string[] {
  const { patient_id: patientId, encounter_id: encounterId, admitted, discharged, body_id: textId, filed } = fields;
  const keys: string[] = [];
  if (recordType === "stay") {
    if (admitted) keys.push(`${role} admitted ${patientId} ${toDateText(admitted)}`);
    if (discharged) keys.push(`${role} discharged ${patientId} ${toDateText(discharged)}`);
  } else if (recordType === "note" && textId) {
    keys.push(`${role} text ${textId}`);
    if (encounterId || (patientId && filed)) keys.push(`${role} note ${patientId} ${encounterId} ${filed}`);
  }
  return keys;
}

function buildSimilarityIndex(staged: StagedImport): Map<string, SimilarRow> {
  const index = new Map<string, SimilarRow>();
  for (const recordType of ["note", "stay"] as const) {
    for (const rows of staged.rows[recordType].values()) {
      for (const { fields, origin } of rows) {
        for (const key of listSimilarityKeys(origin.role, recordType, fields))
          index.set(key, { origin, hasGeneratedKey: Boolean(fields.unnamed) });
      }
    }
  }
  return index;
}

function computeOverlaps(
  staged: StagedImport,
  earlierFiles: ImportedFile[],
  rowRepository: ImportedRowRepository,
): Map<ImportedFile, FileOverlap> {
  const hasGeneratedKeys = staged.files.some(({ columns }) => columns.has("unnamed"));
  let similarityIndex: Map<string, SimilarRow> | undefined;
  const findSimilarRow = ({ origin, recordType, fields }: StoredImportedRow) => {
    if (!fields.unnamed && !hasGeneratedKeys) return undefined;
    const index = (similarityIndex ??= buildSimilarityIndex(staged));
    return listSimilarityKeys(origin.role, recordType, fields)
      .map((key) => index.get(key))
      .find(Boolean);
  };

  const overlaps = new Map<ImportedFile, FileOverlap>(
    earlierFiles.map((file) => [file, { recordCount: 0, matchCounts: new Map(), missingRows: [], correctedRows: [] }]),
  );
  let previous: StoredImportedRow | undefined;
  for (const row of rowRepository.scan(earlierFiles)) {
    const { recordType, key, fields, origin } = row;
    const isSameRecord = previous?.key === key && previous.origin === origin && previous.recordType === recordType;
    if (row.droppedBy !== null || isSameRecord) continue;
    previous = row;

    const overlap = overlaps.get(origin)!;
    const sameKeyRow = staged.rows[recordType].get(key)?.find((stagedRow) => stagedRow.origin.role === origin.role);
    const similarRow = sameKeyRow ? undefined : findSimilarRow(row);
    const matchedFile = (sameKeyRow ?? similarRow)?.origin;
    overlap.recordCount++;
    if (matchedFile) overlap.matchCounts.set(matchedFile, (overlap.matchCounts.get(matchedFile) ?? 0) + 1);
    if (!sameKeyRow) overlap.missingRows.push(row);
    if (recordType === "stay" && similarRow?.hasGeneratedKey && key.startsWith(`${fields.patient_id} `))
      overlap.correctedRows.push(row);
  }
  return overlaps;
}

/** Returns how many records each staged file has a row for. */
function countStagedRecords(staged: StagedImport): Map<StagedFile, number> {
  const counts = new Map<StagedFile, number>();
  for (const recordType of RECORD_TYPES) {
    for (const rows of staged.rows[recordType].values())
      for (const file of new Set(rows.map(({ origin }) => origin))) counts.set(file, (counts.get(file) ?? 0) + 1);
  }
  return counts;
}

/**
 * Returns the new file that replaces `earlier`: an identical one among `candidates`, one that has most of its records, or a
 * shorter table of the same name whose own records are mostly in `earlier`.
 */
function findReplacement(
  earlier: ImportedFile,
  { recordCount, matchCounts }: FileOverlap,
  candidates: StagedFile[],
  stagedRecordCounts: Map<StagedFile, number>,
): StagedFile | undefined {
  const identicalFile = candidates.find(
    (file) =>
      (earlier.fingerprint && file.fingerprint === earlier.fingerprint) ||
      (recordCount === 0 && hasSameBaseName(earlier, file)),
  );
  if (identicalFile) return identicalFile;

  const [bestMatch, bestMatchCount = 0] =
    [...matchCounts].sort(([, firstCount], [, secondCount]) => secondCount - firstCount)[0] ?? [];
  if (!bestMatch) return undefined;
  const matchedFraction = matchCounts.values().reduce((sum, count) => sum + count, 0) / recordCount;
  const isSameName = hasSameBaseName(earlier, bestMatch);
  const isSameTable =
    isSameName ||
    PRIMARY_ROLES.includes(earlier.role) ||
    hasSameHeader(earlier, bestMatch) ||
    earlier.columns.every((column) => bestMatch.columns.has(column)) ||
    !earlier.header;
  const hasMostRecords = matchedFraction > 0.5 || (matchedFraction === 0.5 && isSameName);
  const isShortenedTable = isSameName && earlier.header && bestMatchCount >= stagedRecordCounts.get(bestMatch)! / 2;
  return (isSameTable && hasMostRecords) || isShortenedTable ? bestMatch : undefined;
}

/**
 * Returns the columns of `earlier` whose values must be cleared: those that the user has unmapped, and those that are absent
 * from a new version of the same file. A column that is absent from a different file keeps its values.
 */
function findUnmappedColumns(
  earlier: ImportedFile,
  replacement: StagedFile | undefined,
  candidates: StagedFile[],
  policy: MissingRowPolicy,
): string[] {
  const file =
    replacement ??
    candidates.find(
      (candidate) => candidate.unmappedFields && candidate.role === earlier.role && hasSameHeader(earlier, candidate),
    );
  if (!file || file.role !== earlier.role || file.columns.size === 0 || !file.header) return [];

  // A JSON Lines file becomes several tables if later lines add keys.
  const tables = candidates.filter(({ name, role }) => name === file.name && role === file.role);
  const absentColumns = earlier.columns.filter(
    (column) => !INTERNAL_COLUMNS.has(column) && !tables.some(({ columns }) => columns.has(column)),
  );
  const isNewVersion = policy ? policy === "replace" : hasSameBaseName(earlier, file);
  if (hasSameHeader(earlier, file) || (earlier.header && isNewVersion)) return absentColumns;
  const unmappedByUser = (file.unmappedFields ?? []).flatMap((field) => [field, ...(DERIVED_COLUMNS[field] ?? [])]);
  return absentColumns.filter((column) => unmappedByUser.includes(column));
}

/** Whether dropping the row would lose data. A deleted or rejected row has none to lose. */
function isUsableRow({ fields }: StoredImportedRow): boolean {
  return !fields.deleted && !fields.unread;
}

function createMissingRowsError(missingRows: StoredImportedRow[]): AmbiguousImportError {
  const sortedRows = missingRows.toSorted(
    (first, second) => RECORD_TYPES.indexOf(first.recordType) - RECORD_TYPES.indexOf(second.recordType),
  );
  const fileNames = [...new Set(sortedRows.map(({ origin }) => `${origin.name} (import ${origin.importNumber})`))];
  const omittedCount = fileNames.splice(MAX_LISTED_FILE_COUNT).length;
  if (omittedCount > 0) fileNames.push(`${omittedCount} more`);
  const rows = sortedRows.map((row) => {
    const { patient_id: patientId, admitted, filed } = row.fields;
    return [
      `${RECORD_LABELS[row.recordType]} ${row.key}`,
      patientId ? `patient ${patientId}` : "",
      toDateText(admitted ?? filed),
      formatSourceLocation(row),
    ];
  });
  const text = `These files repeat rows of ${formatList(fileNames)}, but ${formatCount(rows.length, "earlier row is", "earlier rows are")} missing from them.`;
  return new AmbiguousImportError(
    createQuestion({ option: "missingRowPolicy", text, header: ["Record", "Patient", "Date", "Source"], rows }),
  );
}

/** Compares the staged files with `earlierFiles`. Throws an AmbiguousImportError if rows are missing and `policy` is unset. */
export function computeReimportDiff(
  staged: StagedImport,
  earlierFiles: ImportedFile[],
  rowRepository: ImportedRowRepository,
  policy: MissingRowPolicy,
): ReimportDiff {
  const stagedRoles = new Set(staged.files.map(({ role }) => role));
  const filesByBaseName = Map.groupBy(staged.files, getBaseName);
  const filesByFingerprint = Map.groupBy(staged.files, ({ fingerprint }) => fingerprint);
  filesByFingerprint.delete(null);
  const userMappedFiles = staged.files.filter(({ unmappedFields }) => unmappedFields);
  const userMappedFilePerHeader = [...new Map(userMappedFiles.map((file) => [String(file.header), file])).values()];
  const comparableFiles = earlierFiles.filter(
    ({ role, fingerprint, undoneAt }) => !undoneAt && (stagedRoles.has(role) || filesByFingerprint.has(fingerprint)),
  );

  const diff: ReimportDiff = {
    replacements: new Map(),
    droppedRows: [],
    keptSubjects: new Set(),
    unmappedColumns: new Map(),
  };
  if (comparableFiles.length === 0) return diff;
  const stagedRecordCounts = countStagedRecords(staged);
  const missingRowsBySubject = new Map<string, StoredImportedRow>();
  for (const [earlier, overlap] of computeOverlaps(staged, comparableFiles, rowRepository)) {
    const candidates = [
      ...(filesByFingerprint.get(earlier.fingerprint) ?? []),
      ...(filesByBaseName.get(getBaseName(earlier)) ?? []),
    ];
    const replacement = findReplacement(earlier, overlap, candidates, stagedRecordCounts);
    if (replacement) diff.replacements.set(earlier, replacement);
    for (const row of replacement ? overlap.missingRows : overlap.correctedRows)
      missingRowsBySubject.set(formatSubject(row.recordType, row.key), row);

    const columnSources = replacement ? filesByBaseName.get(getBaseName(replacement))! : userMappedFilePerHeader;
    const unmappedColumns = findUnmappedColumns(earlier, replacement, columnSources, policy);
    if (unmappedColumns.length > 0) diff.unmappedColumns.set(earlier, unmappedColumns);
  }

  const usableMissingRows = [...missingRowsBySubject.values()].filter(isUsableRow);
  if (usableMissingRows.length > 0 && !policy) throw createMissingRowsError(usableMissingRows);
  for (const [subject, row] of missingRowsBySubject) {
    if (policy === "keep" && isUsableRow(row)) {
      diff.keptSubjects.add(subject);
    } else {
      // This includes the row's copies in smaller files of corrections.
      const activeRows = rowRepository.listActive(row.recordType, row.key);
      diff.droppedRows.push(...activeRows.filter(({ origin }) => origin.role === row.origin.role));
    }
  }
  return diff;
}
