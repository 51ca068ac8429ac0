import type { Api } from "../../main/api/router.ts";
import { type DataQualityFinding, formatDataQualityFinding } from "../../main/cohort/data-quality-findings.ts";
import { listSelectionBiasWarnings } from "../../main/cohort/overview.ts";
import { EXCLUSION_TITLES, type ExclusionReason, getRuleTitle, SPLITS } from "../../main/cohort/rules.ts";
import { formatCount, formatList, formatPercent } from "../../main/lib/format.ts";
import type { FigureBlock } from "../../main/report/document.ts";
import { computeAurocStandardError } from "../../main/statistics/ranking.ts";
import { Alert } from "../components/alert.tsx";
import { DataTable } from "../components/data-table.tsx";
import { Card, type StatTile, StatTiles } from "../components/layout.tsx";
import { ReportBlocks } from "../components/report-blocks.tsx";
import type { ApiOutput } from "../engine/engine.tsx";
import { BoilerplateCard } from "./boilerplate.tsx";
import { CheckLeakageButton, LabelLeakageCard } from "./label-leakage.tsx";
import { PatientTimelineCard } from "./patient-timeline.tsx";
import { UserExclusionsCard } from "./user-exclusions.tsx";

type BuiltCohort = NonNullable<ApiOutput<Api["cohort"]["getOverview"]>["built"]>;

/** A typical AUROC among the paper's results. */
const ASSUMED_AUROC = 0.62;
const Z_95 = 1.96;

function countNotes({ sites }: BuiltCohort, split: (typeof SPLITS)[number] | "total"): number {
  return sites.reduce((sum, site) => sum + site[split].noteCount, 0);
}

/** Formats the half-width of the AUROC's 95% confidence interval that the site's test split would give. */
function formatExpectedMargin({ test: { noteCount, positiveCount } }: BuiltCohort["sites"][number]): string {
  const negativeCount = noteCount - positiveCount;
  if (positiveCount === 0 || negativeCount === 0) return "not estimable";
  return `± ${(Z_95 * computeAurocStandardError(ASSUMED_AUROC, positiveCount, negativeCount)).toFixed(2)}`;
}

function buildStatTiles(cohort: BuiltCohort): StatTile[] {
  const eligibleCount = countNotes(cohort, "total");
  const readmittedCount = cohort.sites.reduce((sum, { total }) => sum + total.positiveCount, 0);
  // Labels from a label column are not derived by any rule.
  const countsByRule =
    cohort.countsByRule.length > 0
      ? cohort.countsByRule
      : [{ rule: "as labelled", noteCount: eligibleCount, positiveCount: readmittedCount }];
  const rateTiles = countsByRule.map(({ rule, noteCount, positiveCount }): StatTile => [
    `${cohort.rules.countDeaths ? "Readmission or death" : "Readmission rate"}, ${getRuleTitle(rule)}`,
    noteCount > 0 ? formatPercent(positiveCount / noteCount) : "–",
  ]);
  return [["Eligible notes", eligibleCount], ...rateTiles, ["Excluded", cohort.rowCount - eligibleCount]];
}

function buildDistributionFigures({ countsByMonth, noteLengths }: BuiltCohort): FigureBlock[] {
  const figures: FigureBlock[] = [];
  if (noteLengths) {
    const { counts, binWidth, median, max } = noteLengths;
    figures.push({
      kind: "figure",
      caption: `Note length: median ${Math.round(median).toLocaleString("en-US")}, maximum ${formatCount(max, "character")}`,
      chart: {
        kind: "columns",
        xLabel: "Characters",
        yLabel: "Notes",
        columns: counts.map((count, binIndex) => [(binIndex * binWidth).toLocaleString("en-US"), count]),
      },
    });
  }
  if (countsByMonth.length > 1) {
    figures.push({
      kind: "figure",
      caption: "Monthly rate: a drop at the end suggests missing readmissions",
      chart: {
        kind: "columns",
        xLabel: "Month of discharge",
        yLabel: "% readmitted",
        columns: countsByMonth.map(({ month, noteCount, positiveCount }) => [
          month,
          Math.round((100 * positiveCount) / noteCount),
        ]),
      },
    });
  }
  return figures;
}

function CohortFlowDiagram({ cohort }: { cohort: BuiltCohort }) {
  const { rowCount, labelSource, exclusions } = cohort;
  return (
    <div className="cohort-flow">
      <p className="node">
        {labelSource === "derived"
          ? formatCount(rowCount, "inpatient stay")
          : formatCount(rowCount, "stay or note", "stays or notes")}
      </p>
      <ul>
        {exclusions.map(({ reason, count, positiveCount }) => (
          <li key={reason}>
            <strong>{count.toLocaleString("en-US")}</strong> {EXCLUSION_TITLES[reason as ExclusionReason].toLowerCase()}
            {reason === "late_note" && ` (${formatPercent(positiveCount / count, 0)} readmitted)`}
          </li>
        ))}
      </ul>
      <p className="node">{formatCount(countNotes(cohort, "total"), "eligible note")}</p>
      <div className="branches">
        {SPLITS.map((split) => (
          <p key={split} className="node">
            {countNotes(cohort, split).toLocaleString("en-US")} {split}
          </p>
        ))}
      </div>
    </div>
  );
}

function FindingAlert({ finding }: { finding: DataQualityFinding }) {
  const { count, exampleNoteIds } = finding;
  return (
    <Alert severity="warning">
      {count !== null && <strong>{count.toLocaleString("en-US")}: </strong>}
      {formatDataQualityFinding(finding)}
      {exampleNoteIds.length > 0 && <small>Examples: {formatList(exampleNoteIds)}</small>}
    </Alert>
  );
}

function DataQualityCard({ cohort }: { cohort: BuiltCohort }) {
  const { findings, leakageCounts } = cohort;
  return (
    <Card title="Data quality checks">
      {findings.length === 0 && (
        <Alert severity="success">
          No near-duplicate notes across splits, no notes filed after a readmission, and no sign of missing
          readmissions.
        </Alert>
      )}
      {leakageCounts?.length === 0 && <Alert severity="success">No label leakage was found.</Alert>}
      {!leakageCounts && (
        <Alert action={<CheckLeakageButton />}>
          This cohort was built by an earlier version, which did not check for label leakage.
        </Alert>
      )}
      {findings.map((finding) => (
        <FindingAlert key={formatDataQualityFinding(finding)} finding={finding} />
      ))}
    </Card>
  );
}

export function CohortSummary({ cohort }: { cohort: BuiltCohort }) {
  const { sites, table, splitError, leakageCounts, labelSource, rules } = cohort;
  const expectedMargins = sites.map(formatExpectedMargin);
  return (
    <>
      {splitError && <Alert severity="error">{splitError}</Alert>}
      {sites.length === 0 && (
        <Alert severity="error">
          No note is eligible. The cohort flow shows why: relax the rules, or import the missing notes.
        </Alert>
      )}
      {listSelectionBiasWarnings(cohort).map((warning) => (
        <Alert key={warning} severity="warning">
          {warning}
        </Alert>
      ))}
      <StatTiles tiles={buildStatTiles(cohort)} />
      {Boolean(leakageCounts?.length) && <LabelLeakageCard rules={rules} />}
      {cohort.boilerplateSaving && <BoilerplateCard rules={rules} saving={cohort.boilerplateSaving} />}
      {sites.length > 0 && (
        <Card title="Sites">
          <DataTable
            {...table}
            hideCaption
            header={[...table.header, "Expected AUROC margin"]}
            rows={table.rows.map((row, siteIndex) => [...row, expectedMargins[siteIndex]])}
            note="The last column estimates the AUROC’s 95% confidence interval before you train. The paper’s AUROCs are 0.48 to 0.68, so above ± 0.10 expect an inconclusive result: add notes, or pool the sites."
          />
        </Card>
      )}
      <div className="two-columns">
        <Card title="Cohort flow">
          <CohortFlowDiagram cohort={cohort} />
        </Card>
        <DataQualityCard cohort={cohort} />
      </div>
      {countNotes(cohort, "total") > 0 && (
        <Card title="Distributions">
          <ReportBlocks blocks={buildDistributionFigures(cohort)} />
        </Card>
      )}
      {leakageCounts && sites.length > 0 && <UserExclusionsCard />}
      {labelSource === "derived" && <PatientTimelineCard windowDays={rules.window} />}
    </>
  );
}
