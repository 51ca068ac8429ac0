import { useQuery } from "@tanstack/react-query";
import type { Api } from "../../main/api/router.ts";
import { formatPercentagePoints } from "../../main/deployment/scoring/risk-breakdown.ts";
import { formatPercent } from "../../main/lib/format.ts";
import { formatSiteTitle } from "../../main/report/titles.ts";
import { AspectSection } from "../components/aspect-section.tsx";
import { DataTable } from "../components/data-table.tsx";
import { InfoModal } from "../components/modal.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";
import { RiskChart } from "./risk-chart.tsx";

interface RiskExplanationDialogProps {
  batchNumber: number;
  row: ApiOutput<Api["lists"]["get"]>["rows"][number];
  onClose: () => void;
}

/** Shows one patient's risk, with the contributions and summaries that it is based on. */
export function RiskExplanationDialog({ batchNumber, row, onClose }: RiskExplanationDialogProps) {
  const explanationQuery = useQuery(
    useEngine().queries.lists.getExplanation.queryOptions({ input: { number: batchNumber, position: row.position } }),
  );
  return (
    <InfoModal title={`Patient ${row.patient_id}`} onClose={onClose}>
      <article className="scroll-pane stack risk-explanation" aria-label="Risk explanation" tabIndex={0}>
        <div>
          <p className="risk-value">
            {formatPercent(row.risk, 0)} risk {row.provisional && <span className="badge">provisional</span>}
          </p>
          <small>
            {row.note_id === null ? `Encounter ${row.encounter_id}` : `Note ${row.note_id}`} ·{" "}
            {formatSiteTitle(row.site)} · {row.title}
          </small>
        </div>
        <QueryBoundary query={explanationQuery}>
          {({ breakdown, sentences, aspects }) => (
            <>
              {breakdown && <RiskChart breakdown={breakdown} />}
              {!breakdown && sentences.length > 0 && (
                <DataTable
                  caption="Sentences with the largest effect on the risk"
                  header={["Sentence", "Percentage points"]}
                  labelColumnCount={1}
                  rows={sentences.map(({ text, effect }) => [text, formatPercentagePoints(effect)])}
                />
              )}
              {aspects.map(({ aspect, risk, summary }) => (
                <AspectSection
                  key={aspect}
                  aspect={aspect}
                  badges={risk !== null && <span className="badge neutral">predicts {formatPercent(risk, 0)}</span>}
                >
                  <p className="note-text">{summary}</p>
                </AspectSection>
              ))}
            </>
          )}
        </QueryBoundary>
      </article>
    </InfoModal>
  );
}
