import type { TableMapping } from "../../main/ingest/import-options.ts";
import type { FileGroupPreview } from "../../main/ingest/import-preview.ts";
import { listRiskScoreColumns } from "../../main/ingest/mapping/columns.ts";
import { IMPORT_FIELDS, type ImportField, TABLE_KINDS } from "../../main/ingest/mapping/fields.ts";
import { assignRole } from "../../main/ingest/mapping/mapping-answers.ts";
import { formatList } from "../../main/lib/format.ts";
import { Select, type SelectOption } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { formatTruncatedList, setMembership } from "../lib/lists.ts";

/** A "supplementary" column completes the field of another column, such as the time of a date. "" is an unused column. */
type ColumnRole = ImportField | "extraCodes" | "custom" | "supplementary" | "";

const MAX_LISTED_UNUSED_COLUMNS = 12;

function isImportField(role: ColumnRole): role is ImportField {
  return role in IMPORT_FIELDS;
}

function getFieldLabel(field: ImportField): string {
  return IMPORT_FIELDS[field][0];
}

function listExtraCodeColumns({ mapping, supplementaryColumns }: FileGroupPreview): string[] {
  return mapping.extraCodeColumns ?? mapping.header.filter((name) => supplementaryColumns[name] === "codes");
}

function getColumnRole(group: FileGroupPreview, columnName: string): ColumnRole {
  const { kind, columns, customColumns } = group.mapping;
  const mappedField = TABLE_KINDS[kind].fields.find((field) => columns[field] === columnName);
  if (mappedField) return mappedField;
  if (customColumns?.includes(columnName)) return "custom";
  if (listExtraCodeColumns(group).includes(columnName)) return "extraCodes";
  const supplementedField = group.supplementaryColumns[columnName];
  return supplementedField && supplementedField !== "codes" ? "supplementary" : "";
}

/** Returns the group's mapping with `role` as the only role of `columnName`. */
function assignColumnRole(group: FileGroupPreview, columnName: string, role: ColumnRole): TableMapping {
  const mapping = assignRole(group.mapping, columnName, isImportField(role) ? role : "unused");
  const { columns, extraCodeColumns = [], customColumns = [] } = mapping;
  if (role === "extraCodes" && !columns.codes) return assignRole(mapping, columnName, "codes");
  return {
    ...mapping,
    extraCodeColumns: setMembership(extraCodeColumns, columnName, role === "extraCodes"),
    customColumns: setMembership(customColumns, columnName, role === "custom"),
  };
}

function listRoleOptions(group: FileGroupPreview, columnName: string, role: ColumnRole): SelectOption<ColumnRole>[] {
  const supplementedField = role === "supplementary" && group.supplementaryColumns[columnName];
  const options: SelectOption<ColumnRole>[] = [
    supplementedField ? ["supplementary", `Part of “${getFieldLabel(supplementedField)}”`] : ["", "Not used"],
  ];
  const fields: ImportField[] = TABLE_KINDS[group.mapping.kind].fields;
  for (const field of fields) {
    options.push([field, getFieldLabel(field)]);
    if (field === "codes") options.push(["extraCodes", "More diagnosis codes"]);
  }
  if (fields.includes("label")) options.push(["custom", "Custom column (history model)"]);
  return options;
}

interface ColumnMappingProps {
  group: FileGroupPreview;
  onChange: (mapping: TableMapping) => void;
}

/** The table's first rows, with a role selector above each column. Unused columns are moved to the right. */
export function ColumnMapping({ group, onChange }: ColumnMappingProps) {
  const { header, customColumns = [] } = group.mapping;
  const columns = header
    .map((name, index) => ({ name, index, role: getColumnRole(group, name) }))
    .sort((left, right) => Number(left.role === "") - Number(right.role === ""));
  const unusedNames = columns.filter(({ name, role }) => name && !role).map(({ name }) => name);
  const footnotes = [
    unusedNames.length > 0 &&
      `Unused columns (shown last): ${formatTruncatedList(unusedNames, MAX_LISTED_UNUSED_COLUMNS)}.`,
    ...listRiskScoreColumns(group.mapping).map(
      (name) => `${name} looks like a risk score. To compare Triptych with it, make it a custom column.`,
    ),
    customColumns.length > 0 &&
      `${formatList(customColumns)} must contain only what was known on the day of discharge.`,
  ];
  return (
    <div className="column-mapping">
      <DataTable
        hideCaption
        caption={`First rows of ${group.file}`}
        note={footnotes.filter(Boolean).join(" ")}
        header={columns.map(({ name, index, role }) => (
          <Select
            key={index}
            label={name || "(no name)"}
            value={role}
            options={listRoleOptions(group, name, role)}
            onChange={(newRole) => onChange(assignColumnRole(group, name, newRole))}
          />
        ))}
        rows={group.sampleRows.map((row) => columns.map(({ index }) => row[index]))}
      />
    </div>
  );
}
