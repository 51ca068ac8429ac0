import { useMutation } from "@tanstack/react-query";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { CsvExportButton } from "../components/csv-export-button.tsx";
import { Card, Collapsible } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { useEngine } from "../engine/engine.tsx";
import { joinPath } from "../lib/paths.ts";

export function ExportsCard({ hasResults }: { hasResults: boolean }) {
  const { api } = useEngine();
  const { pickDirectory } = usePathPicker();
  const protocolMutation = useMutation({ mutationFn: (directory: string) => api.protocol.save(directory) });
  const combineMutation = useMutation({
    mutationFn: (directory: string) =>
      api.results.combine({ paths: [directory], outputDirectory: joinPath(directory, "combined report") }),
  });
  return (
    <Card title="Other exports">
      <Collapsible title="Multi-site study">
        <p className="muted">
          A protocol contains the cohort rules, prompts, model checksums and training settings, and no data. Another
          site loads it in “Run everything”.
        </p>
        <div className="toolbar">
          <Button onClick={() => pickDirectory("Choose a folder for the protocol", protocolMutation.mutate)}>
            Export protocol
          </Button>
          <Button
            disabled={combineMutation.isPending}
            onClick={() =>
              pickDirectory("Choose the folder that contains the sites’ report folders", combineMutation.mutate)
            }
          >
            Combine site results
          </Button>
        </div>
        {protocolMutation.data && <Alert severity="success">Saved as {protocolMutation.data}</Alert>}
        {combineMutation.data && <Alert severity="success">{combineMutation.data}</Alert>}
        <ErrorAlert error={protocolMutation.error ?? combineMutation.error} />
      </Collapsible>
      <Collapsible title="Row-level data as CSV (not shareable)">
        <Alert severity="warning">These files contain unencrypted patient data. Keep them on site.</Alert>
        <div className="toolbar">
          <CsvExportButton table="cohort">Cohort</CsvExportButton>
          <CsvExportButton table="summaries">Summaries</CsvExportButton>
          {hasResults && <CsvExportButton table="predictions">Predictions</CsvExportButton>}
          {hasResults && <CsvExportButton table="learnt">Model coefficients</CsvExportButton>}
        </div>
      </Collapsible>
    </Card>
  );
}
