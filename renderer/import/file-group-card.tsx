import { DayOrigin, type TableMapping } from "../../main/ingest/import-options.ts";
import type { FileGroupPreview } from "../../main/ingest/import-preview.ts";
import { TABLE_KIND_NAMES, TABLE_KINDS } from "../../main/ingest/mapping/fields.ts";
import { formatCount, formatList } from "../../main/lib/format.ts";
import { Alert } from "../components/alert.tsx";
import { Select, type SelectOption } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { CodeMapping, listUnclassifiedClasses } from "./code-mapping.tsx";
import { ColumnMapping } from "./column-mapping.tsx";

const MAX_HEADER_PREVIEW_LENGTH = 60;

/** Returns whether the user must answer a question, classify an encounter class or choose a date order before `group` can be imported. */
export function needsUserDecision(group: FileGroupPreview): boolean {
  if (group.questions.length > 0) return true;
  if (group.mappingError) return false;
  const needsDateOrder = group.ambiguousDateColumns.length > 0 && !group.mapping.dateOrder;
  return needsDateOrder || listUnclassifiedClasses(group).length > 0;
}

function formatGroupTitle({ file, fileCount }: FileGroupPreview): string {
  return fileCount > 1 ? `${file} and ${formatCount(fileCount - 1, "more file")}` : file;
}

interface HeaderRowSelectProps {
  candidates: NonNullable<FileGroupPreview["headerCandidates"]>;
  /** `rowNumber` is 1-based. */
  onChange: (rowNumber: number) => void;
}

function HeaderRowSelect({ candidates, onChange }: HeaderRowSelectProps) {
  const options = candidates.rows.flatMap((cells, index): SelectOption[] => {
    if (cells.length === 0) return [];
    return [[String(index + 1), `${index + 1}: ${cells.join(" | ").slice(0, MAX_HEADER_PREVIEW_LENGTH)}`]];
  });
  return (
    <div className="inline-labels header-row">
      <Select
        label="Header row"
        value={String(candidates.headerRow)}
        options={options}
        onChange={(rowNumber) => onChange(Number(rowNumber))}
      />
    </div>
  );
}

/** Previews files that each contain one note. They have no mapping to edit. */
export function DocumentGroupCard({ group }: { group: FileGroupPreview }) {
  const { header, columns } = group.mapping;
  const idIndex = header.findIndex((name) => name === columns.note_id);
  const textIndex = header.findIndex((name) => name === columns.text);
  const title = formatGroupTitle(group);
  return (
    <Card title={title} actions={<small>{group.format}: one note per file</small>}>
      <DataTable
        hideCaption
        caption={`First notes of ${title}`}
        header={["Note ID", "Start of the text"]}
        rows={group.sampleRows.map((row) => [row[idIndex], row[textIndex]?.replaceAll(/\s+/g, " ")])}
      />
    </Card>
  );
}

interface TableGroupCardProps {
  group: FileGroupPreview;
  onMappingChange: (mapping: TableMapping) => void;
  onHeaderRowChange: (rowNumber: number) => void;
}

/** Previews tables that share a header, with the controls to correct their mapping. */
export function TableGroupCard({ group, onMappingChange, onHeaderRowChange }: TableGroupCardProps) {
  const { format, layoutTitle, mapping, mappingError, assumesInpatient, ambiguousDateColumns, headerCandidates } =
    group;
  const kindSelect = (
    <div className="inline-labels">
      <Select
        label={`${format} table of`}
        value={mapping.kind}
        options={TABLE_KIND_NAMES.map((kind) => [kind, TABLE_KINDS[kind].title])}
        onChange={(kind) => onMappingChange({ ...mapping, kind })}
      />
    </div>
  );
  return (
    <Card title={formatGroupTitle(group)} actions={kindSelect}>
      {layoutTitle && <p className="muted">Detected layout: {layoutTitle}</p>}
      {mappingError && <Alert severity="warning">{mappingError}</Alert>}
      {headerCandidates && <HeaderRowSelect candidates={headerCandidates} onChange={onHeaderRowChange} />}
      {mapping.header.length > 0 && <ColumnMapping group={group} onChange={onMappingChange} />}
      {assumesInpatient && !mappingError && (
        <Alert>
          No column is mapped to “Encounter class”, so every row counts as an inpatient stay. If the table also has
          emergency or outpatient visits, map the column that distinguishes them.
        </Alert>
      )}
      <CodeMapping group={group} onChange={onMappingChange} />
      {mapping.kind === "notes" && mapping.columns.line && (
        <div className="inline inline-labels">
          <Select
            label="A note’s rows are"
            value={mapping.noteRows ?? ""}
            options={[
              [
                "",
                mapping.noteWidth
                  ? `Pieces at a length of ${mapping.noteWidth}, or else lines`
                  : "Detected from their lengths",
              ],
              ["lines", "Whole lines"],
              ["pieces", "Pieces, joined without a separator"],
            ]}
            onChange={(noteRows) =>
              onMappingChange({ ...mapping, noteRows: noteRows || undefined, noteWidth: undefined })
            }
          />
        </div>
      )}
      {mapping.dayOrigin && (
        <div className="inline inline-labels">
          <Select
            label="Dates that are numbers count from"
            value={mapping.dayOrigin}
            options={DayOrigin.options.map((origin) => [origin, origin])}
            onChange={(dayOrigin) => onMappingChange({ ...mapping, dayOrigin })}
          />
        </div>
      )}
      {ambiguousDateColumns.length > 0 && (
        <Alert severity={mapping.dateOrder ? "info" : "warning"}>
          <Select
            label={`Date format of ${formatList(ambiguousDateColumns)}`}
            value={mapping.dateOrder ?? ""}
            options={[
              ["", "Choose…"],
              ["dmy", "Day first: 03/04/2021 is 3 April"],
              ["mdy", "Month first: 03/04/2021 is March 4"],
            ]}
            onChange={(dateOrder) => onMappingChange({ ...mapping, dateOrder: dateOrder || undefined })}
          />
        </Alert>
      )}
    </Card>
  );
}
