import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { Undo2 } from "lucide-react";
import { useState } from "react";
import type { ConfirmedDates } from "../../main/deployment/drops/options.ts";
import { formatLocalDate } from "../../main/lib/calendar.ts";
import { formatList } from "../../main/lib/format.ts";
import { useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Pagination } from "../components/controls.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card } from "../components/layout.tsx";
import { Modal } from "../components/modal.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import "./drops.css";

const PAGE_SIZE = 8;

export function formatDropDates(periods: ConfirmedDates[]): string {
  return periods.map(({ from, to }) => `${from} to ${to}`).join(", ");
}

/** Returns a mutation after which every query is read again. */
function useStudyMutation<Input>(mutationFn: (input: Input) => Promise<void>) {
  const queryClient = useQueryClient();
  return useMutation({ mutationFn, onSuccess: () => queryClient.invalidateQueries() });
}

/** Names the gaps that still keep recent lists from their history or their outcomes. */
export function RecentGapsAlert() {
  const recentGaps = useQuery(useEngine().queries.drops.getCoverage.queryOptions()).data?.recentGaps ?? [];
  if (recentGaps.length === 0) return null;
  return (
    <Alert severity="warning">
      The study lacks the admissions {formatList(recentGaps)}. Drop those files too, or see Drops and coverage.
    </Alert>
  );
}

function CoverageCard() {
  const { api, queries } = useEngine();
  const coverageQuery = useQuery(queries.drops.getCoverage.queryOptions());
  const confirmMutation = useStudyMutation((dates: ConfirmedDates | null) => api.drops.confirmCoverage(dates));
  const [gapToConfirm, setGapToConfirm] = useState<ConfirmedDates>();
  const closeDialog = () => setGapToConfirm(undefined);
  return (
    <Card title="Coverage">
      <QueryBoundary query={coverageQuery}>
        {(coverage) => {
          if (!coverage)
            return <p className="muted">The study has no admission dates that show which periods it covers.</p>;
          const { gaps, confirmed, completeThrough } = coverage;
          return (
            <>
              <p>
                The study has the admissions from {formatDropDates([coverage])}
                {gaps.length === 0 ? ", with no gap." : ", except as below."}
                {completeThrough < coverage.to &&
                  ` A patient who was admitted after ${completeThrough} may still be in hospital, so later readmissions are not complete yet.`}
              </p>
              {gaps.length > 0 && (
                <>
                  <Alert severity="warning">
                    A stay whose history overlaps a gap is flagged, and one whose readmission window does has no
                    outcome. Drop the admissions of those dates to close it.
                  </Alert>
                  <DataTable
                    hideCaption
                    caption="Gaps in the admissions"
                    header={["Missing dates", "Site", "Action"]}
                    rows={gaps.toReversed().map((gap) => [
                      formatDropDates([gap]),
                      gap.site ?? "All",
                      <Button key="confirm" variant="ghost" onClick={() => setGapToConfirm(gap)}>
                        Nothing is missing…
                      </Button>,
                    ])}
                  />
                </>
              )}
              {confirmed.length > 0 && (
                <div className="inline">
                  <span>You confirmed that nothing is missing from {formatDropDates(confirmed)}.</span>
                  <Button variant="ghost" onClick={() => confirmMutation.mutate(null)}>
                    Withdraw
                  </Button>
                </div>
              )}
            </>
          );
        }}
      </QueryBoundary>
      {gapToConfirm ? (
        <Modal
          title={`Is nothing missing from ${formatDropDates([gapToConfirm])}?`}
          confirmLabel="Confirm"
          mutation={confirmMutation}
          onClose={closeDialog}
          onConfirm={() => confirmMutation.mutate(gapToConfirm, { onSuccess: closeDialog })}
        >
          <p>
            Confirm only if the hospital had no other discharges then, as when a ward was closed. Otherwise readmissions
            are missed, and risks are too low.
          </p>
        </Modal>
      ) : (
        <ErrorAlert error={confirmMutation.error} />
      )}
    </Card>
  );
}

function UndoDropDialog({ listNumber, onClose }: { listNumber: number; onClose: () => void }) {
  const startJob = useStartJob();
  return (
    <Modal
      title={`Undo the drop of list ${listNumber}?`}
      confirmLabel="Undo drop"
      mutation={startJob}
      onClose={onClose}
      onConfirm={() => startJob.mutate({ kind: "undo-drop", listNumber }, { onSuccess: onClose })}
    >
      <p>
        This deletes the list, and removes its admissions from the history. Recorded contacts are kept, and later lists
        keep their risks.
      </p>
    </Modal>
  );
}

function DropsCard() {
  const drops = useQuery(useEngine().queries.drops.list.queryOptions()).data ?? [];
  const [requestedPageIndex, setPageIndex] = useState(0);
  const [numberToUndo, setNumberToUndo] = useState<number>();
  const hasActiveJob = useHasActiveJob("score");
  if (drops.length === 0) return null;

  // Undoing a drop can empty the last page.
  const pageIndex = Math.min(requestedPageIndex, Math.ceil(drops.length / PAGE_SIZE) - 1);
  const pageEnd = (pageIndex + 1) * PAGE_SIZE;
  const rows = drops.slice(pageEnd - PAGE_SIZE, pageEnd).map(({ number, scoredAt, periods, stayCount }) => [
    number,
    formatLocalDate(new Date(scoredAt)),
    formatDropDates(periods) || "No admissions",
    stayCount.toLocaleString("en-US"),
    <Button
      key="undo"
      variant="ghost"
      icon={Undo2}
      aria-label={`Undo the drop of list ${number}`}
      disabled={hasActiveJob}
      onClick={() => setNumberToUndo(number)}
    >
      Undo
    </Button>,
  ]);
  return (
    <Card title="Drops">
      <DataTable
        hideCaption
        caption="Drops"
        header={["List", "Scored", "Covers", "Stays", "Action"]}
        labelColumnCount={3}
        rows={rows}
        note="To correct a drop, drop the new files, and choose it under “These files”."
      />
      <Pagination pageIndex={pageIndex} hasNextPage={drops.length > pageEnd} onChange={setPageIndex} />
      {numberToUndo !== undefined && (
        <UndoDropDialog listNumber={numberToUndo} onClose={() => setNumberToUndo(undefined)} />
      )}
    </Card>
  );
}

function RememberedValuesCard() {
  const { api, queries } = useEngine();
  const answers = useQuery(queries.drops.listValueAnswers.queryOptions()).data ?? [];
  const forgetMutation = useStudyMutation((value: string) => api.drops.forgetValue(value));
  if (answers.length === 0) return null;
  const rows = answers.map(({ title, value, knownValue }) => [
    title,
    value,
    knownValue ?? "A value of its own",
    <Button
      key="forget"
      variant="ghost"
      aria-label={`Forget ${value}`}
      disabled={forgetMutation.isPending}
      onClick={() => forgetMutation.mutate(value)}
    >
      Forget
    </Button>,
  ]);
  return (
    <Card title="Remembered values">
      <ErrorAlert error={forgetMutation.error} />
      <DataTable
        hideCaption
        caption="Remembered values"
        header={["Field", "Value", "Read as", "Action"]}
        labelColumnCount={3}
        rows={rows}
        note="The next drop that has a forgotten value asks about it again."
      />
    </Card>
  );
}

/** What the study knows from its drops: the dates that it covers, the drops themselves, and the answers about new values. */
export function DropHistory() {
  return (
    <div className="stack drop-history">
      <CoverageCard />
      <DropsCard />
      <RememberedValuesCard />
    </div>
  );
}
