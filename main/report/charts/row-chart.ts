// Forest plots and horizontal box plots. Each row has a label, a marker on a shared axis, and its value as text.
import type { EChartsOption } from "echarts";
import type { BoxPlotRow, ChartHeadingRow, ChartOfKind, IntervalRow } from "../document.ts";
import { formatEstimate } from "../format.ts";
import { getColor } from "../palette.ts";
import {
  type ChartCanvas,
  createPolygon,
  createPolyline,
  createRectangle,
  createText,
  createValueAxis,
  FONT_SIZE,
  type PixelPoint,
  Z_INDEX,
} from "./primitives.ts";

type RowChart = ChartOfKind<"intervals" | "boxes">;
type ChartDataRow = IntervalRow | BoxPlotRow;
/** Maps an axis value to its x in pixels. */
type AxisProjection = (value: number) => number;

const ROW_HEIGHT = 21;
const AXIS_HEIGHT = 44;
const TOP_MARGIN = 4;
const COLUMN_GAP = 12;
/** Text cannot be measured here, so column widths are estimated from this. */
const AVERAGE_CHARACTER_WIDTH = 0.54 * FONT_SIZE;
/** As a fraction of the chart's width. */
const MAX_TEXT_COLUMN_FRACTION = 0.36;

export function getRowChartHeight({ rows }: RowChart): number {
  return TOP_MARGIN + AXIS_HEIGHT + ROW_HEIGHT * rows.length;
}

function getValueText(row: ChartDataRow): string {
  if ("quantiles" in row) return row.text;
  return row.text ?? formatEstimate({ mean: row.value, interval: row.interval }, 2);
}

function listPlottedValues(row: ChartDataRow): number[] {
  return "quantiles" in row ? row.quantiles : [row.value ?? [], row.interval ?? []].flat();
}

/** Han characters count double. */
function estimateTextWidth(text: string): number {
  return AVERAGE_CHARACTER_WIDTH * (text.length + (text.match(/\p{Script=Han}/gu)?.length ?? 0));
}

function estimateColumnWidth(texts: string[], minFraction: number, chartWidth: number): number {
  const contentWidth = Math.max(minFraction * chartWidth, ...texts.map(estimateTextWidth));
  return COLUMN_GAP + Math.min(MAX_TEXT_COLUMN_FRACTION * chartWidth, contentWidth);
}

/** Returns round axis limits and a round tick interval that give four to eight ticks. */
function computeAxisScale(values: number[]): { interval: number; min: number; max: number } {
  const minValue = Math.min(...values);
  const maxValue = Math.max(...values);
  const interval = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5].find((step) => (maxValue - minValue) / step <= 6) ?? 1;
  const getTickValue = (tickIndex: number) => Number((tickIndex * interval).toFixed(2));
  const min = getTickValue(Math.floor(minValue / interval - (minValue === 0 ? 0 : 0.05)));
  const max = Math.max(getTickValue(Math.ceil(maxValue / interval - 1e-9)), min + interval);
  return { interval, min, max };
}

function getHorizontalSegment(left: number, right: number, y: number): PixelPoint[] {
  return [
    [left, y],
    [right, y],
  ];
}

function getVerticalSegment(x: number, top: number, bottom: number): PixelPoint[] {
  return [
    [x, top],
    [x, bottom],
  ];
}

function createBoxPlotMarker(row: BoxPlotRow, projectX: AxisProjection, y: number, { palette }: ChartCanvas): object[] {
  const color = getColor(row.colorKey, palette);
  const [minX, q1X, medianX, q3X, maxX] = row.quantiles.map(projectX) as [number, number, number, number, number];
  const boxBounds = { x: q1X, y: y - 6, width: q3X - q1X, height: 12 };
  return [
    createPolyline(getHorizontalSegment(minX, maxX, y), color),
    createRectangle(boxBounds, { fill: palette.surface, stroke: color, cornerRadius: 0 }),
    { ...createPolyline(getVerticalSegment(medianX, y - 7, y + 7), color, { lineWidth: 3 }), z: Z_INDEX.marker },
  ];
}

function createIntervalMarker(row: IntervalRow, projectX: AxisProjection, y: number, canvas: ChartCanvas): object[] {
  if (row.value === null) return [];
  const color = getColor(row.colorKey, canvas.palette);
  const x = projectX(row.value);
  const diamondCorners: PixelPoint[] = [
    [x - 7, y],
    [x, y - 7],
    [x + 7, y],
    [x, y + 7],
  ];
  const shape = row.highlighted
    ? createPolygon(diamondCorners, color)
    : { type: "circle", silent: true, shape: { cx: x, cy: y, r: 4.5 }, style: { fill: color } };
  const marker = { ...shape, z: Z_INDEX.marker };
  if (!row.interval) return [marker];
  const [low, high] = row.interval;
  return [createPolyline(getHorizontalSegment(projectX(low), projectX(high), y), color, { lineWidth: 2 }), marker];
}

function createHeadingRow({ heading, annotation }: ChartHeadingRow, y: number, canvas: ChartCanvas): object[] {
  const { width, palette } = canvas;
  return [
    { ...createRectangle({ x: 0, y: y - 9.5, width, height: 19 }, { fill: palette.surface }), z: Z_INDEX.headingRow },
    createText(heading, COLUMN_GAP / 2, y, canvas, { bold: true }),
    createText(annotation, width - COLUMN_GAP / 2, y, canvas, {
      align: "right",
      fill: palette.muted,
      fontSize: 11,
      maxWidth: width - estimateTextWidth(heading) - COLUMN_GAP,
    }),
  ];
}

export function buildRowChartOption(chart: RowChart, canvas: ChartCanvas): EChartsOption {
  const { width, palette } = canvas;
  const rows: (ChartDataRow | ChartHeadingRow)[] = chart.rows;
  const dataRows = rows.filter((row) => "label" in row);
  const labels = dataRows.map((row) => row.label);
  const leftMargin = COLUMN_GAP + estimateColumnWidth(labels, 0.14, width);
  const rightMargin = COLUMN_GAP / 2 + estimateColumnWidth(dataRows.map(getValueText), 0.1, width);
  const referenceValues = chart.referenceValue === undefined ? [] : [chart.referenceValue];
  const scale = computeAxisScale([...dataRows.flatMap(listPlottedValues), ...referenceValues]);
  const projectX = (value: number) =>
    leftMargin + ((value - scale.min) / (scale.max - scale.min)) * (width - leftMargin - rightMargin);

  const plotBottom = TOP_MARGIN + ROW_HEIGHT * rows.length;
  const referenceLines = referenceValues.map((value) =>
    createPolyline(getVerticalSegment(projectX(value), TOP_MARGIN, plotBottom), palette.muted, { dashed: true }),
  );
  const rowElements = rows.flatMap((row, index): object[] => {
    const y = TOP_MARGIN + ROW_HEIGHT * (index + 0.5);
    if ("heading" in row) return createHeadingRow(row, y, canvas);
    const isBoxPlot = "quantiles" in row;
    const bold = !isBoxPlot && row.highlighted;
    return [
      createText(row.label, COLUMN_GAP / 2, y, canvas, { bold, maxWidth: leftMargin - COLUMN_GAP }),
      ...(isBoxPlot ? createBoxPlotMarker(row, projectX, y, canvas) : createIntervalMarker(row, projectX, y, canvas)),
      createText(getValueText(row), width - COLUMN_GAP / 2, y, canvas, { align: "right", bold }),
    ];
  });
  return {
    grid: { left: leftMargin, right: rightMargin, top: TOP_MARGIN, bottom: AXIS_HEIGHT, outerBoundsMode: "none" },
    xAxis: { ...createValueAxis(chart.axisLabel, palette), ...scale },
    yAxis: { show: false },
    series: { type: "line", data: [] },
    graphic: [...referenceLines, ...rowElements],
  };
}
