// Adding a model takes minutes. The engine holds its state, so that it survives navigation, a reload and opening a study.
import { useMutation, useQueryClient } from "@tanstack/react-query";
import { createContext, type ReactNode, useEffect, useEffectEvent, useState } from "react";
import type { ModelInstallResult, ModelInstallStatus } from "../../main/api/model-install-queue.ts";
import type { ProgressUpdate } from "../../main/lib/progress.ts";
import { navigateTo, useRoute } from "../app/route.ts";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { useEngine } from "../engine/engine.tsx";
import { useRequiredContext } from "../lib/required-context.ts";

interface InstallResult {
  severity: "success" | "error";
  message: string;
}

interface ModelInstaller {
  /** Adds the models to the library, one at a time. */
  addModels: (paths: string[]) => void;
  isInstalling: boolean;
  progress: ProgressUpdate | null;
  /** One for each model that has been processed since the queue was last empty. */
  results: InstallResult[];
}

const CHECKSUM_ONLY_MESSAGE = "That is a .sha256 checksum file. Add the model file next to it instead.";

const ModelInstallerContext = createContext<ModelInstaller | null>(null);

export function useModelInstaller(): ModelInstaller {
  return useRequiredContext(ModelInstallerContext, "ModelInstallerProvider");
}

/** Returns a function that refetches what depends on the model library. */
export function useRefreshLibrary() {
  const { queries } = useEngine();
  const queryClient = useQueryClient();
  return () =>
    Promise.all([
      queryClient.invalidateQueries({ queryKey: queries.models.list.key() }),
      queryClient.invalidateQueries({ queryKey: queries.studies.getStatus.key() }),
    ]);
}

/** Returns the engine's install status. Calls `onResult` for each model that is processed from now on. */
function useInstallStatus(onResult: (result: ModelInstallResult) => void): ModelInstallStatus {
  const { api } = useEngine();
  const [status, setStatus] = useState<ModelInstallStatus>({ pendingCount: 0, progress: null, results: [] });
  const reportResult = useEffectEvent(onResult);
  useEffect(() => {
    const controller = new AbortController();
    const watchStatus = async () => {
      let reportedCount = Infinity;
      for await (const nextStatus of await api.models.watchInstalls(undefined, { signal: controller.signal })) {
        for (const result of nextStatus.results.slice(reportedCount)) reportResult(result);
        reportedCount = nextStatus.results.length;
        setStatus(nextStatus);
      }
    };
    // EngineProvider reports a lost connection.
    watchStatus().catch(() => {});
    return () => controller.abort();
  }, [api]);
  return status;
}

function toInstallResult(result: ModelInstallResult): InstallResult {
  return "error" in result
    ? { severity: "error", message: result.error.message }
    : { severity: "success", message: result.message };
}

export function ModelInstallerProvider({ children }: { children: ReactNode }) {
  const { api, isLocked } = useEngine();
  const isModelsScreenVisible = useRoute() === "models" && !isLocked;
  const refreshLibrary = useRefreshLibrary();
  const [hasUnreadError, setHasUnreadError] = useState(false);
  if (hasUnreadError && isModelsScreenVisible) setHasUnreadError(false);
  const {
    pendingCount,
    progress,
    results: engineResults,
  } = useInstallStatus((result) => {
    if ("error" in result) setHasUnreadError(true);
    void refreshLibrary();
  });
  const addMutation = useMutation({
    mutationFn(paths: string[]) {
      const modelPaths = paths.filter((path) => !path.endsWith(".sha256"));
      if (modelPaths.length === 0) throw new Error(CHECKSUM_ONLY_MESSAGE);
      return api.models.add(modelPaths);
    },
  });
  const results = engineResults.map(toInstallResult);
  if (addMutation.error) results.push({ severity: "error", message: addMutation.error.message });

  const addModels = addMutation.mutate;
  return (
    <ModelInstallerContext value={{ addModels, isInstalling: pendingCount > 0, progress, results }}>
      {children}
      {hasUnreadError && !isLocked && (
        <aside className="toast">
          <Alert severity="error" action={<Button onClick={() => navigateTo("models")}>Show details</Button>}>
            A model could not be added.
          </Alert>
        </aside>
      )}
    </ModelInstallerContext>
  );
}
