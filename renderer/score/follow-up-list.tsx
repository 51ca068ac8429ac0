import { keepPreviousData, useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { Download, Printer, Upload } from "lucide-react";
import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { formatUnrankedReason } from "../../main/deployment/scoring/batch-row.ts";
import { formatLocalDate } from "../../main/lib/calendar.ts";
import { formatCount } from "../../main/lib/format.ts";
import { formatSiteTitle } from "../../main/report/titles.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Select, type SelectOption, TextField } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card, Collapsible } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { PrintArea } from "../components/print-area.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";
import { getTopError, type ListFilterFields, parseListFilter } from "./list-filter.ts";
import { type DisplayedList, RankedPatientsTable } from "./ranked-patients-table.tsx";

type ListedBatch = ApiOutput<Api["lists"]["listBatches"]>[number];

const DEFAULT_TOP_COUNT = 20;

function UnrankedRows({ list: { unranked, unrankedCount } }: { list: DisplayedList }) {
  const isTruncated = unrankedCount > unranked.length;
  return (
    <Collapsible title={`Not ranked (${unrankedCount.toLocaleString("en-US")})`}>
      <DataTable
        hideCaption
        caption="Notes and stays that are not ranked"
        header={["Patient", "Encounter", "Note", "Discharged", "Reason"]}
        rows={unranked.map((row) => [
          ...[row.patient_id, row.encounter_id, row.note_id, row.discharged].map((cell) => cell ?? "–"),
          formatUnrankedReason(row),
        ])}
        note={isTruncated ? `Showing the first ${unranked.length}. The Excel export has all of them.` : ""}
      />
    </Collapsible>
  );
}

interface ListFilterBarProps {
  batches: ListedBatch[];
  sites: string[];
  fields: ListFilterFields;
  onChange: (changes: Partial<ListFilterFields>) => void;
}

function ListFilterBar({ batches, sites, fields, onChange }: ListFilterBarProps) {
  return (
    <div className="filter-bar">
      <Select
        label="List"
        value={fields.batchNumber}
        options={batches.map(({ number, scoredAt, modelName }) => [
          String(number),
          `${number} · ${formatLocalDate(new Date(scoredAt))} · ${modelName ?? "not frozen"}`,
        ])}
        onChange={(batchNumber) => onChange({ batchNumber, site: "", from: "", to: "" })}
      />
      <TextField label="Discharged from" type="date" value={fields.from} onChange={(from) => onChange({ from })} />
      <TextField label="To" type="date" value={fields.to} onChange={(to) => onChange({ to })} />
      {sites.length > 1 && (
        <Select
          label="Site"
          value={fields.site}
          options={[["", "All sites"], ...sites.map((site): SelectOption => [site, formatSiteTitle(site)])]}
          onChange={(site) => onChange({ site })}
        />
      )}
      <TextField
        label="Top"
        type="number"
        min={1}
        placeholder="All"
        value={fields.top}
        error={getTopError(fields)}
        onChange={(top) => onChange({ top })}
      />
    </div>
  );
}

interface FollowUpListViewProps {
  batches: ListedBatch[];
  initialBatchNumber: number;
}

/** Shows one scored batch as a list that the user can filter, print and export. */
export function FollowUpListView({ batches, initialBatchNumber }: FollowUpListViewProps) {
  const { api, queries } = useEngine();
  const { pickDirectory, pickFiles } = usePathPicker();
  const queryClient = useQueryClient();
  const [fields, setFields] = useState<ListFilterFields>({
    batchNumber: String(initialBatchNumber),
    from: "",
    to: "",
    site: "",
    top: String(DEFAULT_TOP_COUNT),
  });
  const input = { ...parseListFilter(fields), number: Number(fields.batchNumber) };
  const isFilterValid = getTopError(fields) === undefined;
  const listQuery = useQuery({
    ...queries.lists.get.queryOptions({ input }),
    enabled: isFilterValid,
    placeholderData: keepPreviousData,
  });
  const contactsMutation = useMutation({
    mutationFn: (path: string) => api.contacts.importFile(path),
    onSuccess: () => queryClient.invalidateQueries({ queryKey: queries.lists.get.key() }),
  });
  const exportMutation = useMutation({
    mutationFn: (directory: string) => api.lists.saveWorkbook({ ...input, directory }),
  });
  const printMutation = useMutation({
    mutationFn: () => api.lists.recordPrint(input),
    onSuccess: () => window.print(),
  });
  const updateFields = (changes: Partial<ListFilterFields>) => {
    setFields({ ...fields, ...changes });
    exportMutation.reset();
    contactsMutation.reset();
  };
  const actions = (
    <>
      <Button
        icon={Upload}
        disabled={contactsMutation.isPending}
        onClick={() => pickFiles("Choose a filled-in follow-up list", ([path]) => contactsMutation.mutate(path))}
      >
        Import contacts…
      </Button>
      <Button
        icon={Printer}
        disabled={listQuery.isFetching || printMutation.isPending}
        onClick={() => printMutation.mutate()}
      >
        Print
      </Button>
      <Button
        icon={Download}
        disabled={listQuery.isFetching || exportMutation.isPending}
        onClick={() => pickDirectory("Choose a folder for the unencrypted Excel file", exportMutation.mutate)}
      >
        Export to Excel
      </Button>
    </>
  );
  return (
    <>
      <ListFilterBar batches={batches} sites={listQuery.data?.sites ?? []} fields={fields} onChange={updateFields} />
      <ErrorAlert error={exportMutation.error ?? printMutation.error ?? contactsMutation.error} />
      {contactsMutation.data && (
        <Alert severity={contactsMutation.data.unmatchedRowNumbers.length > 0 ? "warning" : "success"}>
          {contactsMutation.data.message}
        </Alert>
      )}
      {exportMutation.data && <Alert severity="success">Saved as {exportMutation.data}</Alert>}
      {isFilterValid && (
        <QueryBoundary query={listQuery}>
          {(list) => (
            <>
              <PrintArea footer={`${list.title}, ${list.date}. Patient data. For research only.`}>
                <Card title={list.title} actions={actions}>
                  <div>
                    <p>{list.description}</p>
                    <p className="muted">{list.notices.join(" ")}</p>
                  </div>
                  <RankedPatientsTable list={list} />
                  {list.unrankedCount > 0 && (
                    <p className="print-only">
                      Not ranked, and therefore not on this list:{" "}
                      {formatCount(list.unrankedCount, "note or stay", "notes or stays")}. The analyst has the reasons.
                    </p>
                  )}
                </Card>
              </PrintArea>
              {list.unrankedCount > 0 && <UnrankedRows list={list} />}
            </>
          )}
        </QueryBoundary>
      )}
    </>
  );
}
