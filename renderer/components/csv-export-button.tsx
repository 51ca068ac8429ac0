import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import type { Api } from "../../main/api/router.ts";
import { useEngine } from "../engine/engine.tsx";
import { Button } from "./controls.tsx";
import { usePathPicker } from "./path-picker.tsx";

interface CsvExportButtonProps {
  table: Parameters<Api["exports"]["save"]>[0]["name"];
  children: string;
}

/** Exports a row-level table as CSV, to a directory that the user picks. */
export function CsvExportButton({ table, children }: CsvExportButtonProps) {
  const { api } = useEngine();
  const { pickDirectory } = usePathPicker();
  const exportMutation = useMutation({
    mutationFn: (directory: string) => api.exports.save({ name: table, directory }),
  });
  const { error, data: savedPath, isPending, mutate } = exportMutation;
  return (
    <>
      <small role="status">{error?.message ?? (savedPath && `Saved as ${savedPath}`)}</small>
      <Button
        icon={Download}
        disabled={isPending}
        onClick={() => pickDirectory("Choose a folder for the unencrypted CSV file", mutate)}
      >
        {children}
      </Button>
    </>
  );
}
