import type { EChartsOption, SeriesOption } from "echarts";
import type { ChartOfKind, CurveSeries, ReportChart } from "../document.ts";
import { type ChartPalette, getColor } from "../palette.ts";
import { buildFlowOption, buildVennOption, getFlowHeight, VENN_HEIGHT } from "./diagrams.ts";
import { type ChartCanvas, createValueAxis, Z_INDEX } from "./primitives.ts";
import { buildRowChartOption, getRowChartHeight } from "./row-chart.ts";

/** 180 mm, the text width of a journal page. */
export const FULL_WIDTH = 680;

export function getChartSize(chart: ReportChart): { width: number; height: number } {
  switch (chart.kind) {
    case "columns":
      return { width: 440, height: 220 };
    case "curves":
      return { width: FULL_WIDTH / 2, height: 236 };
    case "flow":
      return { width: FULL_WIDTH, height: getFlowHeight(chart) };
    case "venn":
      return { width: FULL_WIDTH, height: VENN_HEIGHT };
    case "intervals":
    case "boxes":
      return { width: FULL_WIDTH, height: getRowChartHeight(chart) };
  }
}

export function isHalfWidth(chart: ReportChart): boolean {
  return getChartSize(chart).width < FULL_WIDTH;
}

/** A sum of fractions can exceed 1 by a floating-point error, which would add a tick to the axis. */
function roundPoint(point: number[]): number[] {
  return point.map((coordinate) => Number(coordinate.toFixed(4)));
}

/** The band's outline is the series' data, so that the axis ranges include it. */
function buildConfidenceBandSeries({ points, band = [] }: CurveSeries, color: string): SeriesOption[] {
  if (!band.some(Boolean)) return [];
  const traceBound = (boundIndex: 0 | 1) =>
    points.map(([x, y], index) => roundPoint([x, band[index]?.[boundIndex] ?? y]));
  const outline = [...traceBound(0), ...traceBound(1).reverse()];
  return [
    {
      type: "custom",
      data: outline,
      silent: true,
      tooltip: { show: false },
      z: Z_INDEX.band,
      // ECharts calls this for each point, and the first call draws the whole polygon.
      renderItem({ dataIndex }, api) {
        if (dataIndex !== 0) return null;
        return {
          type: "polygon",
          shape: { points: outline.map((point) => api.coord(point)) },
          style: { fill: color, opacity: 0.16 },
        };
      },
    },
  ];
}

function buildLineChartOption(chart: ChartOfKind<"curves">, palette: ChartPalette): EChartsOption {
  const includesZero = chart.curves.some(({ points }) => points.some(([, y]) => y === 0));
  return {
    grid: { left: 8, right: 16, top: 28, bottom: 4 },
    legend: { top: 0, textStyle: { color: palette.text }, itemHeight: 0, itemWidth: 20, selectedMode: false },
    xAxis: createValueAxis(chart.xLabel, palette),
    yAxis: { ...createValueAxis(chart.yLabel, palette, 38), scale: !includesZero },
    series: chart.curves.flatMap((curve): SeriesOption[] => {
      const color = getColor(curve.colorKey, palette);
      return [
        ...buildConfidenceBandSeries(curve, color),
        {
          type: "line",
          name: curve.label,
          symbol: curve.showMarkers ? "circle" : "none",
          symbolSize: 6,
          color,
          lineStyle: curve.dashed ? { width: 1, type: "dashed" } : { width: 2, type: "solid" },
          data: curve.points.map(roundPoint),
        },
      ];
    }),
  };
}

function buildBarChartOption(
  { xLabel, yLabel, columns }: ChartOfKind<"columns">,
  palette: ChartPalette,
): EChartsOption {
  return {
    grid: { left: 8, right: 32, top: 8, bottom: 8 },
    xAxis: {
      ...createValueAxis(xLabel, palette),
      type: "category",
      data: columns.map(([label]) => label),
      splitLine: { show: false },
      axisLabel: { color: palette.muted },
    },
    yAxis: createValueAxis(yLabel, palette, 40),
    series: {
      type: "bar",
      barCategoryGap: "15%",
      color: getColor("neutral", palette),
      data: columns.map(([, value]) => value),
    },
  };
}

function buildKindSpecificOption(chart: ReportChart, canvas: ChartCanvas): EChartsOption {
  switch (chart.kind) {
    case "intervals":
    case "boxes":
      return buildRowChartOption(chart, canvas);
    case "curves":
      return buildLineChartOption(chart, canvas.palette);
    case "columns":
      return buildBarChartOption(chart, canvas.palette);
    case "flow":
      return buildFlowOption(chart, canvas);
    case "venn":
      return buildVennOption(chart, canvas);
  }
}

export function buildChartOption(chart: ReportChart, canvas: ChartCanvas): EChartsOption {
  return { animation: false, textStyle: { fontFamily: canvas.fontFamily }, ...buildKindSpecificOption(chart, canvas) };
}

/** Returns one line of text for each node, region or row of the chart. */
export function describeChartItems(chart: ReportChart): string[] {
  switch (chart.kind) {
    case "flow":
      return [chart.source, chart.excluded, chart.eligible, ...chart.splits].map((lines) => lines.join(", "));
    case "venn":
      return chart.regions.map(({ circleIndexes, text }) => {
        const circles = chart.circles.filter((_, index) => circleIndexes.includes(index));
        return `${circles.map(({ label }) => label).join(" and ")} only: ${text}`;
      });
    case "curves":
    case "columns":
      return [`${chart.yLabel} against ${chart.xLabel.toLowerCase()}`];
    case "intervals":
    case "boxes":
      return chart.rows.map((row) =>
        "heading" in row ? `${row.heading} ${row.annotation}` : `${row.label} ${row.text ?? ""}`,
      );
  }
}

/** Returns the chart's alternative text, for screen readers. */
export function describeChart(chart: ReportChart): string {
  return describeChartItems(chart).join(". ");
}
