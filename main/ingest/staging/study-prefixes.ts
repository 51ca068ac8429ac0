// Compares an import's ID prefix with those that the study's records have, so that a site's later files are read like its first.
import { UserError } from "../../lib/errors.ts";
import { formatList } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { type ImportOptions, NO_ID_PREFIX, PREFIX_SEPARATOR, SITE_PLACEHOLDER } from "../import-options.ts";
import { AmbiguousImportError, createQuestion } from "../import-question.ts";
import { getEncounterId, getPatientId, type KeyedFields } from "../records/record-fields.ts";
import { type IdKind, listIdsWithSeparator, listPrefixUsages } from "../repositories/prefix-repository.ts";
import type { StagedImport } from "./staged-import.ts";

const ID_GETTERS: Record<IdKind, (row: KeyedFields) => string | undefined> = {
  patient: getPatientId,
  encounter: getEncounterId,
  note: ({ recordType, key }) => (recordType === "note" ? key : undefined),
};

/** A generated encounter ID has a time after a space, and a document's ID has a prefix for each directory. */
function splitAtSeparators(id: string): string[] {
  return id.split(/[ /]/, 1)[0]!.split(PREFIX_SEPARATOR);
}

/**
 * Returns the prefixes that the study's IDs have and the staged ones lack, each with an example ID. A source's own IDs can contain
 * the separator, as "urn:uuid:1" does, so only an ID with more parts than the staged ones counts as prefixed.
 */
function findMissingPrefixes(db: Database, staged: StagedImport): Map<string, string> {
  const examplesByPrefix = new Map<string, string>();
  for (const kind of ["encounter", "note", "patient"] as const) {
    const studyIds = listIdsWithSeparator(db, kind);
    if (studyIds.length === 0) continue;
    let stagedPartCount = 0;
    for (const row of staged.scanRows()) {
      const id = ID_GETTERS[kind](row);
      if (id) stagedPartCount = Math.max(stagedPartCount, splitAtSeparators(id).length);
    }
    if (stagedPartCount === 0) continue;
    for (const id of studyIds) {
      const parts = splitAtSeparators(id);
      if (parts.length > stagedPartCount) examplesByPrefix.getOrInsert(parts[0]!, `${kind} ${id}`);
    }
  }
  return examplesByPrefix;
}

/** Throws an AmbiguousImportError if the study has prefixed IDs, because the staged files can then be from any of its sites. */
export function requireNoStudyPrefixes(db: Database, staged: StagedImport): void {
  const rows = [...findMissingPrefixes(db, staged)].sort(([first], [second]) => first.localeCompare(second));
  if (rows.length === 0) return;
  const hasSiteColumn = staged.files.some(({ columns }) => columns.has("site"));
  throw new AmbiguousImportError(
    createQuestion({
      option: "idPrefix",
      text: "The study has IDs with a site's prefix, and these files were given none. Which site are they from?",
      header: ["Prefix", "Example"],
      rows,
      choices: [...rows.map(([prefix]) => prefix), ...(hasSiteColumn ? [SITE_PLACEHOLDER] : []), NO_ID_PREFIX],
    }),
  );
}

export interface PrefixOptions {
  idPrefix: string;
  sharedPatientIds: boolean;
}

/**
 * Returns `idPrefix` in the study's letter case, and whether its earlier imports have shared their patient IDs.
 * Returns undefined if there is no prefix. Throws a UserError if `sharedPatientIds` contradicts those imports.
 */
export function resolveIdPrefix(
  db: Database,
  { idPrefix, sharedPatientIds }: Pick<ImportOptions, keyof PrefixOptions>,
): PrefixOptions | undefined {
  if (idPrefix === undefined || idPrefix === NO_ID_PREFIX) return undefined;
  const isPerSite = idPrefix.includes(SITE_PLACEHOLDER);
  const allUsages = listPrefixUsages(db);
  const studyPrefix = (
    allUsages.find(({ prefix }) => prefix === idPrefix) ??
    allUsages.find(({ prefix }) => prefix.toLowerCase() === idPrefix.toLowerCase())
  )?.prefix;
  const usages = allUsages.filter(({ prefix }) => isPerSite || prefix === studyPrefix);
  const wasShared = usages.length > 0 && usages.every(({ hasPrefixedPatients }) => !hasPrefixedPatients);
  if (sharedPatientIds && usages.length > 0 && usages.every(({ hasPrefixedPatients }) => hasPrefixedPatients)) {
    throw new UserError(
      "invalid_argument",
      `The study's patient IDs from ${formatList(usages.map(({ prefix }) => prefix))} have a prefix, so shared patient IDs (--shared-patient-ids) would separate those patients from their earlier stays. Omit the option, or undo those imports first. Nothing was imported.`,
    );
  }
  return { idPrefix: studyPrefix ?? idPrefix, sharedPatientIds: wasShared || Boolean(sharedPatientIds) };
}
