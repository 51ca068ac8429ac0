import type { TableMapping } from "../import-options.ts";
import { UNRELATED_FILE_NAME } from "./column-name-patterns.ts";
import type { ImportField, TableKind } from "./fields.ts";

/** Infers what a table holds from its mapped fields. `fileName` has no directories. */
export function inferTableKind(columns: TableMapping["columns"], fileName: string): TableKind {
  const hasAll = (...fields: ImportField[]) => fields.every((field) => columns[field]);
  const hasAny = (...fields: ImportField[]) => fields.some((field) => columns[field]);
  if (hasAll("concept", "encounter_id")) return "facts";
  if (columns.text) return "notes";
  // Other tables have IDs and file names too, so the table must also describe the note.
  const hasNoteDetails = hasAny(
    "patient_id",
    "encounter_id",
    "label",
    "split",
    "site",
    "filed",
    "type",
    "status",
    "deleted",
    "active",
  );
  if (hasAny("note_id", "file") && hasNoteDetails) return "details";
  if (hasAll("admitted", "discharged", "patient_id")) return "stays";
  if (hasAll("old_id", "new_id") && !hasAny("born", "birth_year")) return "mergers";
  if (UNRELATED_FILE_NAME.test(fileName)) return "unused";
  const hasDiagnoses = hasAll("encounter_id", "codes");
  // PCORnet repeats the admission date beside each diagnosis.
  if (hasAny("admitted", "discharged"))
    return hasDiagnoses && (columns.position || /diag/i.test(fileName)) ? "diagnoses" : "unused";
  if (columns.encounter_id && hasAny("label", "split")) return "stays";
  if (hasDiagnoses) return "diagnoses";
  if (columns.encounter_id && hasAny("died", "disposition", "destination")) return "stays";
  if (columns.patient_id && hasAny("born", "birth_year", "anchor_age", "age", "death_date", "sex", "race"))
    return "people";
  return "unused";
}
