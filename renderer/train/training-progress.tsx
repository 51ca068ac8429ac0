import { formatCount } from "../../main/lib/format.ts";
import type { TrainingProgress } from "../../main/lib/progress.ts";
import type { CurveSeries, FigureBlock } from "../../main/report/document.ts";
import { Card, Collapsible } from "../components/layout.tsx";
import { ReportBlocks } from "../components/report-blocks.tsx";
import { useThrottledValue } from "../lib/throttled-value.ts";

/** Redrawing the charts for every progress update would take a whole core from training. */
const REDRAW_INTERVAL_MS = 1000;

function buildMetricFigure(metricName: string, series: Pick<CurveSeries, "points" | "showMarkers">): FigureBlock {
  return {
    kind: "figure",
    caption: metricName,
    chart: {
      kind: "curves",
      xLabel: "Epochs",
      yLabel: metricName,
      curves: [{ label: "", colorKey: "merged", ...series }],
    },
  };
}

/** Shows the learning curves of the current run, and the runs that are queued after it. */
export function TrainingProgressCard({ progress }: { progress: TrainingProgress }) {
  const { queue, loss, auroc } = useThrottledValue(progress, REDRAW_INTERVAL_MS);
  const [currentRun, ...queuedRuns] = queue;
  const figures = [
    buildMetricFigure("Training loss", { points: loss }),
    buildMetricFigure("Dev AUROC", { points: auroc, showMarkers: true }),
  ];
  return (
    <Card title={`Running: ${currentRun}`}>
      {loss.length > 0 && <ReportBlocks blocks={figures} />}
      <Collapsible title={`${formatCount(queuedRuns.length, "run")} queued`}>
        <ReportBlocks blocks={[{ kind: "list", items: queuedRuns }]} />
      </Collapsible>
    </Card>
  );
}
