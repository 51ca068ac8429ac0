import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Pagination } from "../components/controls.tsx";
import { CsvExportButton } from "../components/csv-export-button.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";

export function RejectedRecordsCard() {
  const [pageIndex, setPageIndex] = useState(0);
  const issuesQuery = useQuery({
    ...useEngine().queries.ingest.listIssues.queryOptions({ input: pageIndex }),
    placeholderData: keepPreviousData,
  });
  return (
    <Card title="Rejected records" actions={<CsvExportButton table="problems">Export CSV</CsvExportButton>}>
      <QueryBoundary query={issuesQuery}>
        {({ rows, hasMore }) => (
          <>
            <DataTable
              hideCaption
              caption="Rejected rows, cells and files"
              header={["File", "Row", "Reason"]}
              rows={rows.map(({ file, row, reason }) => [file, row, reason])}
            />
            <Pagination pageIndex={pageIndex} hasNextPage={hasMore} onChange={setPageIndex} />
          </>
        )}
      </QueryBoundary>
    </Card>
  );
}
