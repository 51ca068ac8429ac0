// Collects the columns that the user wants on the list, such as a name or a phone number.
// They are read beside the import and never enter its records, so no model can read them.
import { SITE_PLACEHOLDER, type TableMapping } from "../../ingest/import-options.ts";
import { createColumnMatcher, normalizeColumnName } from "../../ingest/mapping/columns.ts";
import { normalizeId } from "../../ingest/parsing/cell-values.ts";
import { readCell } from "../../ingest/parsing/row-parser.ts";
import type { PrefixOptions } from "../../ingest/staging/study-prefixes.ts";
import { defineSetting } from "../../storage/setting-repository.ts";
import { passThroughColumnsSerializer } from "../scoring/scoring-serializers.ts";
import type { RowObserver } from "./row-observer.ts";

/** The columns of the last drop, which later drops use by default. */
export const passThroughColumnsSetting = defineSetting("pass-through columns", passThroughColumnsSerializer);

/** A row's cells belong to the first of these ids that it has. */
const ID_FIELDS = ["encounter_id", "note_id", "patient_id"] as const;
type IdField = (typeof ID_FIELDS)[number];

/** The distinct values of each column, by column name. */
type ColumnValues = Map<string, Set<string>>;

export type PassThroughLookup = (ids: Record<IdField, string | null>, site: string | null) => Record<string, string>;

/** Returns `id` as its file has it, without the prefix that an import's `idPrefix` adds. */
function stripIdPrefix(id: string): string {
  return id.slice(id.indexOf(":") + 1);
}

export class PassThroughCollector implements RowObserver {
  readonly columns: string[];
  /** The files that supplied a column. */
  readonly files = new Set<string>();
  readonly #foundColumns = new Set<string>();
  readonly #valuesById: Record<IdField, Map<string, ColumnValues>> = {
    encounter_id: new Map(),
    note_id: new Map(),
    patient_id: new Map(),
  };

  readonly #prefixOptions: PrefixOptions | undefined;

  constructor(columns: string[], prefixOptions: PrefixOptions | undefined) {
    this.columns = [...new Set(columns)];
    this.#prefixOptions = prefixOptions;
  }

  #isPrefixed(field: IdField): boolean {
    return this.#prefixOptions !== undefined && !(field === "patient_id" && this.#prefixOptions.sharedPatientIds);
  }

  /** Where each site numbers its own records, an id identifies one only together with the site. */
  #getKey(field: IdField, fileId: string, site: string | null): string {
    const isPerSite = this.#isPrefixed(field) && this.#prefixOptions!.idPrefix.includes(SITE_PLACEHOLDER);
    return isPerSite ? JSON.stringify([site, fileId]) : fileId;
  }

  observeTable({ header, columns: mappedColumns }: TableMapping, file: string) {
    const normalizedHeader = header.map(normalizeColumnName);
    const columns = this.columns
      .map((name) => ({ name, index: normalizedHeader.indexOf(normalizeColumnName(name)) }))
      .filter(({ index }) => index >= 0);
    // A table of only names and phone numbers has no mapping.
    const matchColumns = createColumnMatcher(header);
    const idColumns = ID_FIELDS.flatMap((field) => {
      const name = mappedColumns[field] ?? matchColumns(field)[0];
      return name === undefined ? [] : [{ field, index: header.indexOf(name) }];
    });
    if (columns.length === 0 || idColumns.length === 0) return undefined;
    const siteIndex = header.indexOf(mappedColumns.site ?? matchColumns("site")[0] ?? "");
    this.files.add(file);
    for (const { name } of columns) this.#foundColumns.add(name);
    return (cells: string[]) => {
      const idColumn = idColumns.find(({ index }) => readCell(cells, index) !== null);
      if (!idColumn) return;
      const id = normalizeId(readCell(cells, idColumn.index)!);
      const values = this.#valuesById[idColumn.field].getOrInsert(
        this.#getKey(idColumn.field, id, readCell(cells, siteIndex)),
        new Map(),
      );
      for (const { name, index } of columns) {
        const value = readCell(cells, index);
        if (value !== null) values.getOrInsert(name, new Set()).add(value);
      }
    };
  }

  /** Returns the columns that no table with a patient, encounter or note id has. */
  listMissingColumns(): string[] {
    return this.columns.filter((name) => !this.#foundColumns.has(name));
  }

  /**
   * The lookup takes each column from the stay's rows, or else the note's, or else the patient's, and joins values that differ.
   * `toPatientId` converts the files' patient ids to those that the lookup is given.
   */
  createLookup(toPatientId: (filePatientId: string) => string): PassThroughLookup {
    const patientRows = Array.from(this.#valuesById.patient_id, ([id, values]) => [toPatientId(id), values] as const);
    const valuesById = {
      ...this.#valuesById,
      ...(!this.#isPrefixed("patient_id") && { patient_id: new Map(patientRows) }),
    };
    return (ids, site) => {
      const sources = ID_FIELDS.map((field) => {
        const id = ids[field] ?? "";
        return valuesById[field].get(this.#getKey(field, this.#isPrefixed(field) ? stripIdPrefix(id) : id, site));
      });
      const cells = this.columns.flatMap((name) => {
        const values = sources.find((source) => source?.has(name))?.get(name);
        return values ? [[name, [...values].join("; ")] as const] : [];
      });
      return Object.fromEntries(cells);
    };
  }
}
