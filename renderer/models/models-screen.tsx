import { useMutation, useQuery } from "@tanstack/react-query";
import { Boxes, FilePlus, FolderPlus, ShieldCheck, Trash2 } from "lucide-react";
import { useState } from "react";
import { formatBytes } from "../../main/lib/format.ts";
import type { LibraryModel } from "../../main/models/library.ts";
import { SCREEN_TITLES } from "../app/route.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { DropTarget } from "../components/drop-target.tsx";
import { Card, EmptyState, Screen } from "../components/layout.tsx";
import { Modal } from "../components/modal.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { ProgressBar } from "../components/progress-bar.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { useModelInstaller, useRefreshLibrary } from "./model-installer.tsx";

const SEVERITY_BY_FIT_STATUS = { fits: "success", slow: "warning", "too large": "error" } as const;

const MODEL_KIND_DESCRIPTIONS: Record<LibraryModel["kind"], string> = {
  "language model": "Language model, for summaries",
  encoder: "Encoder, for training",
  "CUDA pack": "NVIDIA’s libraries, for faster summaries",
};

function RemoveModelDialog({ model, onClose }: { model: LibraryModel; onClose: () => void }) {
  const { api } = useEngine();
  const removeMutation = useMutation({
    mutationFn: () => api.models.remove(model.path),
    onSuccess: useRefreshLibrary(),
  });
  return (
    <Modal
      title={`Remove ${model.name}?`}
      confirmLabel="Remove"
      mutation={removeMutation}
      onConfirm={removeMutation.mutate}
      onClose={onClose}
    >
      <p>
        This deletes the library’s copy. Existing summaries and results are kept.
        {model.kind === "language model" &&
          " A study that it summarized cannot score new notes until you add it again."}
      </p>
    </Modal>
  );
}

function LibraryModelCard({ model }: { model: LibraryModel }) {
  const { name, path, kind, bytes } = model;
  const { api, queries } = useEngine();
  const fitQuery = useQuery({ ...queries.models.checkFit.queryOptions({ input: path }), staleTime: "static" });
  const verifyMutation = useMutation({ mutationFn: () => api.models.verify(path) });
  const [isRemoveDialogOpen, setIsRemoveDialogOpen] = useState(false);
  const actions = (
    <>
      <Button icon={ShieldCheck} disabled={verifyMutation.isPending} onClick={() => verifyMutation.mutate()}>
        {verifyMutation.isPending ? "Verifying…" : "Verify checksum"}
      </Button>
      <Button variant="ghost" icon={Trash2} aria-label={`Remove ${name}`} onClick={() => setIsRemoveDialogOpen(true)} />
    </>
  );
  return (
    <Card title={name} actions={actions}>
      <p className="muted">
        {MODEL_KIND_DESCRIPTIONS[kind]} · {formatBytes(bytes)}
      </p>
      <QueryBoundary query={fitQuery} loadingLabel="Checking memory requirements">
        {({ status, text }) => <Alert severity={SEVERITY_BY_FIT_STATUS[status]}>{text}</Alert>}
      </QueryBoundary>
      {verifyMutation.data && <Alert severity="success">The files match their checksum, {verifyMutation.data}.</Alert>}
      <ErrorAlert error={verifyMutation.error} />
      {isRemoveDialogOpen && <RemoveModelDialog model={model} onClose={() => setIsRemoveDialogOpen(false)} />}
    </Card>
  );
}

export function ModelsScreen() {
  const libraryQuery = useQuery(useEngine().queries.models.list.queryOptions());
  const { pickFiles, pickDirectory } = usePathPicker();
  const { addModels, isInstalling, progress, results } = useModelInstaller();
  const addDirectory = (dialogTitle: string) => pickDirectory(dialogTitle, (directory) => addModels([directory]));
  const actions = (
    <>
      <Button variant="ghost" disabled={isInstalling} onClick={() => addDirectory("Choose the CUDA pack’s folder")}>
        Add the CUDA pack
      </Button>
      <Button icon={FolderPlus} disabled={isInstalling} onClick={() => addDirectory("Choose an encoder’s folder")}>
        Add an encoder
      </Button>
      <Button
        variant="primary"
        icon={FilePlus}
        disabled={isInstalling}
        onClick={() => pickFiles("Choose a .gguf file", addModels)}
      >
        Add a language model
      </Button>
    </>
  );
  return (
    <Screen
      title={SCREEN_TITLES.models}
      subtitle="Triptych never downloads. Add models from a local or removable drive."
      actions={actions}
    >
      {isInstalling && <ProgressBar progress={progress} />}
      {results.map(({ severity, message }, index) => (
        <Alert key={index} severity={severity}>
          {message}
        </Alert>
      ))}
      <QueryBoundary query={libraryQuery}>
        {({ models }) =>
          models.length === 0 ? (
            <EmptyState icon={Boxes} title="The library is empty">
              A language model is a .gguf file, and an encoder is a folder that contains a config.json. On a machine
              with internet access, “triptych models fetch” downloads the paper’s models to a folder.
            </EmptyState>
          ) : (
            models.map((model) => <LibraryModelCard key={model.path} model={model} />)
          )
        }
      </QueryBoundary>
      <DropTarget label="Drop to add to the model library" onDrop={addModels} />
    </Screen>
  );
}
