import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useSyncExternalStore } from "react";
import type { ImportDraft, ImportDraftKind } from "../../main/ingest/import-draft.ts";
import { useEngine } from "../engine/engine.tsx";

/** The open preview of an import or a batch. The engine keeps it, so that it survives navigation, a lock and a reload. */
export function useImportDraft(kind: ImportDraftKind) {
  const { queries } = useEngine();
  const queryClient = useQueryClient();
  const queryOptions = queries.ingest.getDraft.queryOptions({ input: kind, staleTime: "static" });
  useQuery(queryOptions);
  // `useQuery` reports a change one task late, by which time React has reset the control that the user edited.
  const savedDraft = useSyncExternalStore(
    (onChange) => queryClient.getQueryCache().subscribe(onChange),
    () => queryClient.getQueryData(queryOptions.queryKey),
  );
  const { mutate } = useMutation(queries.ingest.saveDraft.mutationOptions());
  const saveDraft = (draft: ImportDraft | null) => {
    queryClient.setQueryData(queryOptions.queryKey, draft);
    mutate({ kind, draft });
  };
  /** `savedDraft` is undefined while it loads, and null if no preview is open. */
  return { savedDraft, saveDraft };
}
