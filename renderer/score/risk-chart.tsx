import type { CSSProperties } from "react";
import {
  formatContribution,
  formatPercentagePoints,
  type RiskBreakdown,
} from "../../main/deployment/scoring/risk-breakdown.ts";
import { formatPercent } from "../../main/lib/format.ts";
import "./risk-chart.css";

interface WaterfallStep {
  label: string;
  /** The running risk before and after the step. */
  start: number;
  end: number;
  isTotal: boolean;
}

function buildWaterfall({ baselineRisk, contributions }: RiskBreakdown): WaterfallStep[] {
  const steps = [{ label: "Baseline risk", start: 0, end: baselineRisk, isTotal: true }];
  for (const contribution of contributions) {
    const start = steps.at(-1)!.end;
    steps.push({ label: formatContribution(contribution), start, end: start + contribution.effect, isTotal: false });
  }
  return [...steps, { label: "This patient’s risk", start: 0, end: steps.at(-1)!.end, isTotal: true }];
}

/** A waterfall chart from the baseline risk to the patient's. It is a table, so a screen reader gets the values. */
export function RiskChart({ breakdown }: { breakdown: RiskBreakdown }) {
  const steps = buildWaterfall(breakdown);
  const axisMin = Math.min(0, ...steps.map(({ end }) => end));
  const axisLength = Math.max(...steps.map(({ end }) => end)) - axisMin;
  const getBarStyle = ({ start, end }: WaterfallStep): CSSProperties => ({
    marginLeft: `${(100 * (Math.min(start, end) - axisMin)) / axisLength}%`,
    width: `${(100 * Math.abs(end - start)) / axisLength}%`,
  });
  return (
    <table className="risk-chart">
      <caption>How the risk adds up, in percentage points</caption>
      <tbody>
        {steps.map((step, index) => {
          const { label, start, end, isTotal } = step;
          const direction = end > start ? "increase" : "decrease";
          return (
            <tr key={index} className={isTotal ? "total" : direction}>
              <th scope="row">{label}</th>
              <td aria-hidden>
                <div style={getBarStyle(step)} />
              </td>
              <td className="numeric">{isTotal ? formatPercent(end) : formatPercentagePoints(end - start)}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
