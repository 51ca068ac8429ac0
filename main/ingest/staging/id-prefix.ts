// Sites that number their patients, encounters and notes independently share a study by prefixing those IDs.
import { UserError } from "../../lib/errors.ts";
import type { Database } from "../../storage/study.ts";
import { formatSourceLocation } from "../import-issue.ts";
import { type ImportOptions, PREFIX_SEPARATOR, SITE_PLACEHOLDER } from "../import-options.ts";
import { formatMergerKey, formatStayCandidates, parseMergerKey, parseStayCandidates } from "../ingest-serializers.ts";
import {
  formatSubject,
  getEncounterId,
  getPatientId,
  type KeyedFields,
  PATIENT_ID_COLUMNS,
  parseSubject,
  RECORD_TYPES,
  toOptionalString,
} from "../records/record-fields.ts";
import { resolveLeadingZeros } from "./leading-zeros.ts";
import type { StagedImport, StagedRow } from "./staged-import.ts";
import { requireNoStudyPrefixes, resolveIdPrefix } from "./study-prefixes.ts";

/** Returns a function that finds a row's site: its own, or else the only one that the stays with its IDs have. */
function createSiteFinder(staged: StagedImport): (row: KeyedFields) => string | undefined {
  const listLookupKeys = (row: KeyedFields) => [
    `stay ${getPatientId(row)} ${getEncounterId(row)}`,
    getPatientId(row) ? `patient ${getPatientId(row)}` : `encounter ${getEncounterId(row)}`,
  ];
  const sitesByKey = new Map<string, Set<string>>();
  for (const row of staged.scanRows()) {
    const site = toOptionalString(row.fields.site);
    if (!site) continue;
    for (const key of [...listLookupKeys(row), `encounter ${getEncounterId(row)}`])
      sitesByKey.getOrInsertComputed(key, () => new Set()).add(site);
  }
  return (row) => {
    const sites = listLookupKeys(row)
      .map((key) => sitesByKey.get(key))
      .find(Boolean);
    return toOptionalString(row.fields.site) ?? (sites?.size === 1 ? [...sites][0] : undefined);
  };
}

class IdPrefixer {
  readonly #prefix: string;
  readonly #patientPrefix: string;

  constructor(prefix: string, sharedPatientIds = false) {
    this.#prefix = prefix.replaceAll(/[\s/\\]+/g, "_") + PREFIX_SEPARATOR;
    this.#patientPrefix = sharedPatientIds ? "" : this.#prefix;
  }

  prefixId = (id: string) => this.#prefix + id;
  prefixPatientId = (id: string) => this.#patientPrefix + id;

  prefixKey({ recordType, key, fields }: KeyedFields): string {
    if (recordType === "person") return this.prefixPatientId(key);
    if (recordType === "merger") {
      const [oldId, newId] = parseMergerKey(key);
      return formatMergerKey(this.prefixPatientId(oldId), this.prefixPatientId(newId));
    }
    // A generated encounter ID starts with the patient ID.
    if (recordType === "stay" && fields.unnamed) return this.prefixPatientId(key);
    // Each directory in a document's ID can be an encounter ID.
    return fields.folder ? key.split("/").map(this.prefixId).join("/") : this.prefixId(key);
  }

  /** Modifies `fields`. */
  prefixFields({ recordType, fields }: KeyedFields): void {
    for (const column of PATIENT_ID_COLUMNS)
      if (typeof fields[column] === "string") fields[column] = this.prefixPatientId(fields[column]);
    const { encounter_id: encounterId, doubt: candidates } = fields;
    if (recordType === "note" && typeof encounterId === "string") {
      const isGenerated = /^\S* \d{4}-/.test(encounterId);
      fields.encounter_id = isGenerated ? this.prefixPatientId(encounterId) : this.prefixId(encounterId);
    }
    if (typeof candidates === "string") {
      fields.doubt = formatStayCandidates(
        parseStayCandidates(candidates).map(([patientId, admitted]) => [
          patientId && this.prefixPatientId(patientId),
          admitted,
        ]),
      );
    }
  }
}

/** Prefixes the IDs of the staged rows and issues. Throws an AmbiguousImportError if `idPrefix` is unset and the study has prefixes. */
export function applyIdPrefix(db: Database, staged: StagedImport, options: ImportOptions): void {
  if (options.idPrefix === undefined) return requireNoStudyPrefixes(db, staged);
  const prefixOptions = resolveIdPrefix(db, options);
  if (!prefixOptions) return;
  const { idPrefix, sharedPatientIds } = prefixOptions;
  // Zeros no longer lead once an ID has a prefix.
  resolveLeadingZeros(db, staged, options.leadingZeros, idPrefix + PREFIX_SEPARATOR);
  const findSite = idPrefix.includes(SITE_PLACEHOLDER) ? createSiteFinder(staged) : () => "";
  const findPrefixer = (row: KeyedFields) => {
    const isSharedRecord = sharedPatientIds && (row.recordType === "person" || row.recordType === "merger");
    const site = isSharedRecord ? "" : findSite(row);
    return site === undefined
      ? undefined
      : new IdPrefixer(
          idPrefix.replace(SITE_PLACEHOLDER, () => site),
          sharedPatientIds,
        );
  };

  for (const issue of staged.issues) {
    const { recordType, key } = parseSubject(issue.subject ?? "stay ");
    const row = { recordType, key, fields: { patient_id: issue.patientId, encounter_id: issue.encounterId } };
    const prefixer = findPrefixer(row);
    if (!prefixer) continue;
    issue.subject &&= formatSubject(recordType, prefixer.prefixKey(row));
    issue.patientId &&= prefixer.prefixPatientId(issue.patientId);
    issue.encounterId &&= prefixer.prefixId(issue.encounterId);
  }

  for (const recordType of RECORD_TYPES) {
    const rowsByNewKey = new Map<string, StagedRow[]>();
    for (const [key, rows] of staged.rows[recordType]) {
      for (const row of rows) {
        const keyedRow = { recordType, key, fields: row.fields };
        const prefixer = findPrefixer(keyedRow);
        if (!prefixer) {
          throw new UserError(
            "invalid_input",
            `${formatSourceLocation(row)}: the row has no site, and its IDs do not show which it is from. Add a site column, or import each site's files separately with an ID prefix (--id-prefix North). Nothing was imported.`,
          );
        }
        rowsByNewKey.getOrInsert(prefixer.prefixKey(keyedRow), []).push(row);
        prefixer.prefixFields(keyedRow);
      }
    }
    staged.rows[recordType] = rowsByNewKey;
  }
}
