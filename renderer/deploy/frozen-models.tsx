import { ORPCError } from "@orpc/client";
import { useMutation, useQuery } from "@tanstack/react-query";
import { Download, Printer, Send, Trash2 } from "lucide-react";
import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import type { ErrorCode } from "../../main/lib/errors.ts";
import { useStartJob } from "../app/jobs.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { PrintArea } from "../components/print-area.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { ReportBlocks } from "../components/report-blocks.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";
import { EarlierExportModal } from "./earlier-export-dialog.tsx";
import { DeleteModelDialog, SendModelDialog } from "./model-dialogs.tsx";

type ListedFrozenModel = ApiOutput<Api["deployment"]["listModels"]>[number];

export interface DeployTabProps {
  models: ListedFrozenModel[];
  /** The default selection. */
  newestModel: ListedFrozenModel;
}

function ModelCardView({ modelName }: { modelName: string }) {
  const { api, queries } = useEngine();
  const { pickDirectory } = usePathPicker();
  const cardQuery = useQuery(queries.deployment.getModelCard.queryOptions({ input: modelName }));
  // Without a `directory`, the card is printed. Both count as an export.
  const exportMutation = useMutation({
    async mutationFn({ directory, earlierNotShared }: { directory?: string; earlierNotShared?: boolean }) {
      const options = { name: modelName, earlierNotShared };
      if (directory !== undefined) return api.deployment.saveModelCard({ ...options, directory });
      await api.deployment.recordModelCardPrint(options);
      window.print();
      return null;
    },
  });
  const { error, variables } = exportMutation;
  const needsConfirmation = error instanceof ORPCError && (error.data as { code: ErrorCode }).code === "needs_decision";
  const actions = (
    <>
      <Button icon={Printer} disabled={exportMutation.isPending} onClick={() => exportMutation.mutate({})}>
        Print
      </Button>
      <Button
        icon={Download}
        disabled={exportMutation.isPending}
        onClick={() =>
          pickDirectory("Choose a folder for the model card", (directory) => exportMutation.mutate({ directory }))
        }
      >
        Save as PDF
      </Button>
    </>
  );
  return (
    <QueryBoundary query={cardQuery}>
      {({ title, subtitle, notices, sections }) => (
        <>
          <ErrorAlert error={error} />
          {needsConfirmation && variables && (
            <EarlierExportModal
              message={error.message}
              onConfirm={() => exportMutation.mutate({ ...variables, earlierNotShared: true })}
              onClose={exportMutation.reset}
            />
          )}
          {exportMutation.data && <Alert severity="success">Saved as {exportMutation.data}</Alert>}
          <PrintArea footer={`${title}. For research only.`}>
            <Card title={title} actions={actions}>
              <p className="muted">{[`${subtitle}.`, ...notices].join(" ")}</p>
              <ReportBlocks blocks={sections.flatMap(({ blocks }) => blocks)} />
            </Card>
          </PrintArea>
        </>
      )}
    </QueryBoundary>
  );
}

/** The table of frozen models, and the model card of the selected one. */
export function FrozenModelsTab({ models, newestModel }: DeployTabProps) {
  const startJob = useStartJob();
  const [selectedId, setSelectedId] = useState<number>();
  const [dialog, setDialog] = useState<{ action: "send" | "delete"; modelName: string }>();
  const selectedModel = models.find(({ id }) => id === selectedId) ?? newestModel;
  const closeDialog = () => setDialog(undefined);

  const renderRow = ({ id, name, date, origin, title, isActive }: ListedFrozenModel) => [
    <button key="name" type="button" className="link" onClick={() => setSelectedId(id)}>
      {name}
    </button>,
    date,
    origin,
    title,
    isActive ? (
      <span className="badge success">Active</span>
    ) : (
      <Button variant="ghost" aria-label={`Activate ${name}`} onClick={() => startJob.mutate({ kind: "serve", name })}>
        Activate
      </Button>
    ),
    <>
      <Button
        variant="ghost"
        icon={Send}
        aria-label={`Send ${name}`}
        onClick={() => setDialog({ action: "send", modelName: name })}
      >
        Send
      </Button>
      <Button
        variant="ghost"
        icon={Trash2}
        aria-label={`Delete ${name}`}
        onClick={() => setDialog({ action: "delete", modelName: name })}
      />
    </>,
  ];
  const actionsHeading = <span className="visually-hidden">Actions</span>;
  return (
    <>
      <ErrorAlert error={startJob.error} />
      <Card title="Frozen models">
        <div className="frozen-models">
          <DataTable
            hideCaption
            caption="Frozen models"
            header={["Name", "Frozen on", "Origin", "Model", "Status", actionsHeading]}
            labelColumnCount={5}
            highlightedRowIndex={models.length > 1 ? models.indexOf(selectedModel) : undefined}
            rows={models.map(renderRow)}
          />
        </div>
      </Card>
      <ModelCardView key={selectedModel.id} modelName={selectedModel.name} />
      {dialog?.action === "send" && <SendModelDialog modelName={dialog.modelName} onClose={closeDialog} />}
      {dialog?.action === "delete" && <DeleteModelDialog modelName={dialog.modelName} onClose={closeDialog} />}
    </>
  );
}
