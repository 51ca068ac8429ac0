import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { CompareOptions } from "../../main/deployment/review/options.ts";
import type { RunComparison } from "../../main/deployment/review/run-comparison.ts";
import { buildComparisonTable } from "../../main/report/deployment/review-tables.ts";
import { isJobActive, useJobStatus, useStartJob } from "../app/jobs.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Checkbox, Form, Select, type SelectOption } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { QueryBoundary, Spinner } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";

function CompareForm({ runOptions }: { runOptions: SelectOption[] }) {
  const names = runOptions.map(([name]) => name);
  const defaultFirst = names.find((name) => name === "joint:all") ?? names[0]!;
  const defaultSecond =
    names.find((name) => name === "history:all" && name !== defaultFirst) ??
    names.find((name) => name !== defaultFirst)!;
  const [options, setOptions] = useState<CompareOptions>({ first: defaultFirst, second: defaultSecond, test: false });
  const startJob = useStartJob();
  const status = useJobStatus(startJob.data);
  const isRunning = startJob.isPending || isJobActive(status);
  const updateOptions = (changes: Partial<CompareOptions>) => {
    setOptions({ ...options, ...changes });
    startJob.reset();
  };
  return (
    <>
      <Form className="filter-bar" onSubmit={() => startJob.mutate({ kind: "compare", ...options })}>
        <Select
          label="Run A"
          value={options.first}
          options={runOptions}
          onChange={(first) => updateOptions({ first })}
        />
        <Select
          label="Run B"
          value={options.second}
          options={runOptions}
          onChange={(second) => updateOptions({ second })}
        />
        <Button variant="primary" type="submit" disabled={isRunning || options.first === options.second}>
          Compare runs
        </Button>
      </Form>
      <Checkbox label="Use the test split" checked={options.test} onChange={(test) => updateOptions({ test })} />
      <ErrorAlert error={startJob.error} />
      {isRunning && <Spinner label="Comparing" />}
      {status?.state === "failed" && <Alert severity="error">{status.messages.join(" ")}</Alert>}
      {status?.state === "done" && <DataTable {...buildComparisonTable(status.result as RunComparison)} />}
    </>
  );
}

export function CompareCard() {
  const runsQuery = useQuery(useEngine().queries.review.listRuns.queryOptions());
  return (
    <Card title="Compare two runs">
      <QueryBoundary query={runsQuery}>
        {(runs) =>
          runs.length < 2 ? (
            <p className="muted">The study has only one run. Train another model or input to compare them.</p>
          ) : (
            <CompareForm runOptions={runs.map(({ name, title }) => [name, title])} />
          )
        }
      </QueryBoundary>
    </Card>
  );
}
