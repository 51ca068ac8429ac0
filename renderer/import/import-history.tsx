import { useQuery } from "@tanstack/react-query";
import { Undo2 } from "lucide-react";
import { useState } from "react";
import { formatImportedFiles } from "../../main/ingest/import-messages.ts";
import type { ImportSummary } from "../../main/ingest/repositories/import-repository.ts";
import { useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { Button, Pagination } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { Modal } from "../components/modal.tsx";
import { useEngine } from "../engine/engine.tsx";

const PAGE_SIZE = 8;

function formatTimestamp(isoTimestamp: string): string {
  return new Date(isoTimestamp).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

function UndoImportDialog({ summary, onClose }: { summary: ImportSummary; onClose: () => void }) {
  const startJob = useStartJob();
  const { importNumber, files } = summary;
  return (
    <Modal
      title={`Undo import ${importNumber}?`}
      confirmLabel="Undo import"
      mutation={startJob}
      onClose={onClose}
      onConfirm={() => startJob.mutate({ kind: "undo", importNumber }, { onSuccess: onClose })}
    >
      <p>
        This deletes the rows of {formatImportedFiles(files)}, and restores the rows that they replaced. Summaries are
        kept, and are reused if you import the same notes again.
      </p>
    </Modal>
  );
}

export function ImportHistory() {
  const imports = useQuery(useEngine().queries.ingest.listImports.queryOptions()).data ?? [];
  const [pageIndex, setPageIndex] = useState(0);
  const [importToUndo, setImportToUndo] = useState<ImportSummary>();
  const hasActiveJob = useHasActiveJob("import");
  if (imports.length === 0) return null;

  const pageEnd = (pageIndex + 1) * PAGE_SIZE;
  const rows = imports.slice(pageEnd - PAGE_SIZE, pageEnd).map((summary) => [
    summary.importNumber,
    formatTimestamp(summary.importedAt),
    formatImportedFiles(summary.files),
    summary.undoneAt ? (
      "Undone"
    ) : (
      <Button
        key="undo"
        variant="ghost"
        icon={Undo2}
        aria-label={`Undo import ${summary.importNumber}`}
        disabled={hasActiveJob}
        onClick={() => setImportToUndo(summary)}
      >
        Undo
      </Button>
    ),
  ]);
  return (
    <Card title="Import history">
      <div className="import-history">
        <DataTable
          hideCaption
          caption="Import history"
          header={["Number", "Date", "Files", "Action"]}
          labelColumnCount={3}
          rows={rows}
        />
      </div>
      <Pagination pageIndex={pageIndex} hasNextPage={imports.length > pageEnd} onChange={setPageIndex} />
      {importToUndo && <UndoImportDialog summary={importToUndo} onClose={() => setImportToUndo(undefined)} />}
    </Card>
  );
}
