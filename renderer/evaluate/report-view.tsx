import { useIsMutating, useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { getValidationError } from "../../main/lib/validation.ts";
import type { ReportSection } from "../../main/report/document.ts";
import { ReportOptions } from "../../main/report/options.ts";
import { GoToButton } from "../app/go-to-button.tsx";
import { useHasActiveJob, useLatestJob, useStartJob } from "../app/jobs.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Form, NumberField, Select, Tabs, toSelectOptions } from "../components/controls.tsx";
import { Card } from "../components/layout.tsx";
import { QueryBoundary, Spinner } from "../components/query-boundary.tsx";
import { ReportBlocks } from "../components/report-blocks.tsx";
import { useEngine } from "../engine/engine.tsx";

const CapacityPercent = ReportOptions.shape.capacity.unwrap();

/** A report job without an output directory computes only the on-screen report. */
const SCREEN_REPORT_JOB = { kind: "report" } as const;

function CapacityForm({ savedPercent }: { savedPercent: number }) {
  const [percent, setPercent] = useState(savedPercent);
  const hasActiveJob = useHasActiveJob("evaluate");
  const startJob = useStartJob();
  const isInvalid = getValidationError(CapacityPercent, percent) !== undefined;
  return (
    <Form
      className="actions inline-labels"
      onSubmit={() => startJob.mutate({ ...SCREEN_REPORT_JOB, capacity: percent })}
    >
      <NumberField
        label="Follow-up capacity (% of discharges)"
        style={{ width: "5rem" }}
        schema={CapacityPercent}
        value={percent}
        onChange={setPercent}
      />
      <Button type="submit" disabled={percent === savedPercent || hasActiveJob || isInvalid}>
        Apply
      </Button>
      <ErrorAlert error={startJob.error} />
    </Form>
  );
}

/** An absent or unknown value selects the first tab or site. */
interface ReportSelection {
  tab?: string;
  site?: string;
}

interface ReportTabsProps {
  sections: ReportSection[];
  capacityPercent: number;
  hasUnreviewedPhrase: boolean;
  selection: ReportSelection;
  onSelect: (selection: ReportSelection) => void;
}

function ReportTabs({ sections, capacityPercent, hasUnreviewedPhrase, selection, onSelect }: ReportTabsProps) {
  const sectionsByTab = Map.groupBy(sections, (section) => section.tab ?? section.title);
  const tabs = [...sectionsByTab.keys()];
  const activeTab = tabs.find((tab) => tab === selection.tab) ?? tabs[0] ?? "";
  const tabSections = sectionsByTab.get(activeTab) ?? [];
  const sites = [...new Set(tabSections.flatMap(({ site }) => site ?? []))];
  const activeSite = sites.find((site) => site === selection.site) ?? sites[0];

  const renderCardActions = (section: ReportSection, index: number) => {
    if (section.id === "findings" && hasUnreviewedPhrase) return <GoToButton screen="review" variant="secondary" />;
    if (section.id === "results") return <CapacityForm savedPercent={capacityPercent} />;
    if (index > 0 || sites.length < 2 || activeSite === undefined) return null;
    return (
      <div className="inline-labels">
        <Select
          label="Site"
          value={activeSite}
          options={toSelectOptions(sites)}
          onChange={(site) => onSelect({ tab: activeTab, site })}
        />
      </div>
    );
  };
  return (
    <>
      <Tabs
        label="Report section"
        options={toSelectOptions(tabs)}
        value={activeTab}
        onChange={(tab) => onSelect({ ...selection, tab })}
      />
      {tabSections
        .filter(({ site }) => site === activeSite)
        .map((section, index) => (
          <Card key={section.title} title={section.title} actions={renderCardActions(section, index)}>
            <ReportBlocks key={activeSite} blocks={section.blocks} />
          </Card>
        ))}
    </>
  );
}

/** Shows the report without small-cell suppression. If the runs have changed since it was computed, it starts a job to recompute it. */
export function ReportView() {
  const { queries, isBusy, jobs } = useEngine();
  const reportQuery = useQuery(queries.results.getReport.queryOptions());
  const latestJob = useLatestJob("evaluate");
  const { mutate: startJob, isPending: isStarting, error: startError } = useStartJob();
  // Kept here, not in ReportTabs, so that the selection survives while the report is recomputed.
  const [selection, setSelection] = useState<ReportSelection>({});

  // A paused or failed evaluation is not restarted automatically, unless another job has run since.
  const wasPaused = latestJob?.state === "stopped";
  const isInterrupted =
    !isBusy && !isStarting && latestJob === jobs.at(-1) && (wasPaused || latestJob?.state === "failed");
  // A pending request may be an export, which evaluates too.
  const isIdle = useIsMutating() === 0 && !isBusy;
  const needsEvaluation = reportQuery.data?.report === null && !reportQuery.isFetching && isIdle && !isInterrupted;
  // The evaluation starts at most once after each job of another screen. The ref is null until the first start.
  const upstreamJobId = jobs.findLast(({ screen }) => screen !== "evaluate")?.id;
  const handledUpstreamJobIdRef = useRef<number | null | undefined>(null);
  useEffect(() => {
    if (!needsEvaluation || handledUpstreamJobIdRef.current === upstreamJobId) return;
    handledUpstreamJobIdRef.current = upstreamJobId;
    startJob(SCREEN_REPORT_JOB);
  }, [needsEvaluation, upstreamJobId, startJob]);

  const renderMissingReport = () => {
    if (!isInterrupted && !startError) {
      const isBlocked = isBusy && latestJob?.state !== "running";
      return <Spinner label={isBlocked ? "Waiting for the running job" : "Evaluating on the test split"} />;
    }
    const retryButton = <Button onClick={() => startJob(SCREEN_REPORT_JOB)}>Evaluate on the test split</Button>;
    return (
      <Alert severity="warning" action={retryButton}>
        {startError?.message ?? (wasPaused ? "The evaluation was paused." : "The evaluation has not been completed.")}
      </Alert>
    );
  };
  return (
    <QueryBoundary query={reportQuery}>
      {({ report, capacity, hasUnreviewedPhrase }) =>
        report ? (
          <ReportTabs
            sections={report.sections}
            capacityPercent={capacity}
            hasUnreviewedPhrase={hasUnreviewedPhrase}
            selection={selection}
            onSelect={setSelection}
          />
        ) : (
          renderMissingReport()
        )
      }
    </QueryBoundary>
  );
}
