import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type { PipelineConfigInput } from "../../main/pipeline/pipeline-config.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { useEngine } from "../engine/engine.tsx";

/** Checks whether `config` can run unattended, and returns alerts for what it finds. */
export function usePreflight(config: PipelineConfigInput, { enabled }: { enabled: boolean }) {
  // The result depends on disks and drives, so it is never reused from an earlier visit.
  const { data, error, isPending } = useQuery(
    useEngine().queries.jobs.check.queryOptions({
      input: config,
      enabled,
      staleTime: 0,
      gcTime: 0,
      placeholderData: keepPreviousData,
    }),
  );
  const { errors = [], warnings = [] } = data ?? {};
  const alerts = (
    <>
      <ErrorAlert error={error} />
      {errors.map(({ message }) => (
        <Alert key={message} severity="error">
          {message}
        </Alert>
      ))}
      {warnings.map((warning) => (
        <Alert key={warning} severity="warning">
          {warning}
        </Alert>
      ))}
    </>
  );
  return { canStart: !isPending && !error && errors.length === 0, hasWarnings: warnings.length > 0, alerts };
}
