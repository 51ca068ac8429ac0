import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { DEFAULT_ERROR_COUNT } from "../../main/deployment/review/options.ts";
import { splitAtPassages } from "../../main/deployment/review/passage-highlights.ts";
import { ERROR_KIND_TITLES } from "../../main/deployment/review/review-types.ts";
import { formatPercentagePoints, type RiskContribution } from "../../main/deployment/scoring/risk-breakdown.ts";
import { formatPercent } from "../../main/lib/format.ts";
import { formatSiteTitle } from "../../main/report/titles.ts";
import { Alert } from "../components/alert.tsx";
import { AspectSection } from "../components/aspect-section.tsx";
import { Pagination, Select } from "../components/controls.tsx";
import { Card } from "../components/layout.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";
import { RiskChart } from "../score/risk-chart.tsx";
import { PendingReview } from "./pending-review.tsx";

type ListedError = NonNullable<ApiOutput<Api["review"]["listErrors"]>>[number];

function MarkedText({ text, passages }: { text: string; passages: RiskContribution[] }) {
  return splitAtPassages(text, passages).map(({ text: segment, effect }, index) =>
    effect === undefined ? (
      segment
    ) : (
      <mark key={index} className={effect > 0 ? "increase" : "decrease"}>
        {segment} <b>{formatPercentagePoints(effect)}</b>
      </mark>
    ),
  );
}

function ErrorDetails({ noteId }: { noteId: string }) {
  const errorQuery = useQuery(useEngine().queries.review.getError.queryOptions({ input: noteId }));
  return (
    <QueryBoundary query={errorQuery}>
      {({ kind, patientId, site, split, modelTitle, heldOutRisk, breakdown, passages, text, summaries }) => (
        <>
          <div>
            <p className="risk-value">
              {kind === "miss" ? "Readmitted" : "Not readmitted"}, at a risk of {formatPercent(heldOutRisk, 0)}
            </p>
            <small>
              Patient {patientId} · {formatSiteTitle(site)} · {split} split · {modelTitle}. That risk is from a fit
              without this patient. The chart and the highlights are from the final model.
            </small>
          </div>
          <RiskChart breakdown={breakdown} />
          <div className="error-texts">
            <section>
              <h3>Note {noteId}</h3>
              <p className="note-text">
                <MarkedText text={text} passages={passages} />
              </p>
            </section>
            <div className="stack">
              {summaries.map((summary) => (
                <AspectSection key={summary.aspect} aspect={summary.aspect} badges={null}>
                  <p className="note-text">
                    <MarkedText text={summary.text} passages={passages} />
                  </p>
                </AspectSection>
              ))}
            </div>
          </div>
        </>
      )}
    </QueryBoundary>
  );
}

function ErrorBrowser({ errors }: { errors: ListedError[] }) {
  const [selectedNoteId, setSelectedNoteId] = useState<string>();
  const index = Math.max(
    0,
    errors.findIndex(({ noteId }) => noteId === selectedNoteId),
  );
  const selectedError = errors[index];
  if (!selectedError) return <Alert>No model gives calibrated risks, so there are no errors to show.</Alert>;
  const actions = (
    <>
      <div className="inline-labels">
        <Select
          label="Error"
          value={selectedError.noteId}
          options={errors.map(({ kind, noteId, heldOutRisk }) => [
            noteId,
            `${ERROR_KIND_TITLES[kind]} at ${formatPercent(heldOutRisk, 0)} · ${noteId}`,
          ])}
          onChange={setSelectedNoteId}
        />
      </div>
      <Pagination
        pageIndex={index}
        hasNextPage={index + 1 < errors.length}
        onChange={(newIndex) => setSelectedNoteId(errors[newIndex]!.noteId)}
      />
    </>
  );
  return (
    <Card title="Most confident errors" actions={actions}>
      <ErrorDetails noteId={selectedError.noteId} />
    </Card>
  );
}

export function ErrorsCard() {
  const input = { top: DEFAULT_ERROR_COUNT };
  const errorsQuery = useQuery(useEngine().queries.review.listErrors.queryOptions({ input }));
  return (
    <QueryBoundary query={errorsQuery}>
      {(errors) => (errors ? <ErrorBrowser errors={errors} /> : <PendingReview {...input} />)}
    </QueryBoundary>
  );
}
