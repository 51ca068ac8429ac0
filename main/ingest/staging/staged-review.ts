import { UserError } from "../../lib/errors.ts";
import type { Database } from "../../storage/study.ts";
import type { ImportOptions } from "../import-options.ts";
import { AmbiguousImportError } from "../import-question.ts";
import { findHeaderColumn } from "../mapping/columns.ts";
import type { MappingReview } from "../mapping/mapping-review.ts";
import type { ImportContext, LinkingField } from "../mapping/role-proposals.ts";
import { getEncounterId, getPatientId } from "../records/record-fields.ts";
import { listEncounterIds, listPatientIds } from "../repositories/patient-repository.ts";
import { createNoteExistsPredicate, hasRecords } from "../repositories/record-repository.ts";
import type { StagedImport } from "./staged-import.ts";
import { createTruncationQuestion } from "./truncation.ts";

function buildImportContext(db: Database, staged: StagedImport, reviews: MappingReview[]): ImportContext {
  const hasRole = (...roles: string[]) => staged.files.some(({ role }) => roles.includes(role));
  const isNoteInStudy = createNoteExistsPredicate(db);
  const knownIds = new Map<LinkingField, Set<string | undefined>>();
  // A directory in a document's ID can be named after its encounter.
  const collectIds = (field: LinkingField) =>
    field === "patient_id"
      ? new Set([...listPatientIds(db), ...staged.scanRows().map(getPatientId)])
      : new Set([
          ...listEncounterIds(db),
          ...staged.scanRows().flatMap((row) => getEncounterId(row)?.split("/") ?? []),
        ]);
  return {
    hasDatedStays: staged.files.some(({ columns }) => columns.has("admitted")) || hasRecords(db, "stay"),
    hasNoteText: hasRole("notes", "facts") || hasRecords(db, "note"),
    mappings: reviews.map(({ resolvedMapping }) => resolvedMapping.mapping),
    isKnownId: (field, id) =>
      field === "note_id"
        ? staged.rows.note.has(id) || isNoteInStudy(id)
        : knownIds.getOrInsertComputed(field, collectIds).has(id),
  };
}

/** Throws an AmbiguousImportError with every question about the files that `options` leave open, and applies the answers about notes. */
export function reviewStagedImport(
  db: Database,
  staged: StagedImport,
  reviews: MappingReview[],
  options: ImportOptions,
): void {
  const missingColumn = options.customColumn?.find(
    (name) => !staged.files.some(({ header }) => findHeaderColumn(header ?? [], name)),
  );
  if (missingColumn !== undefined)
    throw new UserError(
      "invalid_argument",
      `No table has the custom column (--custom-column) \`${missingColumn}\`. Nothing was imported.`,
    );

  const context = buildImportContext(db, staged, reviews);
  const questions = reviews.flatMap((review) => review.listQuestions(context));
  questions.push(...staged.noteSegments.listQuestions());
  const truncations = options.truncatedNotes === "keep" ? [] : staged.truncation.listTruncatedNotes();
  if (!options.truncatedNotes) questions.push(...truncations.map(createTruncationQuestion));
  const [firstQuestion, ...otherQuestions] = questions;
  if (firstQuestion) throw new AmbiguousImportError(firstQuestion, ...otherQuestions);
  for (const truncated of truncations) staged.rejectTruncatedNotes(truncated);
}
