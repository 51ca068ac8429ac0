// The stored form of a report document. The screen's study report and the last validation and monitoring reports use it.
import { z } from "zod";
import { defineSerializer } from "../lib/serializer.ts";
import type {
  ReportBlock,
  BoxPlotRow,
  ReportChart,
  CurveSeries,
  IntervalRow,
  ChartHeadingRow,
  ReportDocument,
} from "./document.ts";

const NumberPair = z.tuple([z.number(), z.number()]);
const TextLines = z.array(z.string());

const StoredIntervalChartRow = z.union([
  z.object({ heading: z.string(), aside: z.string() }),
  z.object({
    label: z.string(),
    tone: z.string(),
    value: z.number().nullable(),
    interval: NumberPair.nullable(),
    text: z.string().optional(),
    stressed: z.boolean().optional(),
  }),
]);
type StoredIntervalChartRow = z.infer<typeof StoredIntervalChartRow>;

const StoredBoxPlotRow = z.object({
  label: z.string(),
  tone: z.string(),
  spread: z.array(z.number()),
  text: z.string(),
});
type StoredBoxPlotRow = z.infer<typeof StoredBoxPlotRow>;

const StoredCurveSeries = z.object({
  label: z.string(),
  tone: z.string(),
  points: z.array(NumberPair),
  band: z.array(NumberPair.nullable()).optional(),
  dashed: z.boolean().optional(),
  dots: z.boolean().optional(),
});
type StoredCurveSeries = z.infer<typeof StoredCurveSeries>;

const StoredChart = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("intervals"),
    axis: z.string(),
    reference: z.number(),
    rows: z.array(StoredIntervalChartRow),
  }),
  z.object({
    kind: z.literal("boxes"),
    axis: z.string(),
    reference: z.number().optional(),
    rows: z.array(StoredBoxPlotRow),
  }),
  z.object({
    kind: z.literal("columns"),
    x: z.string(),
    y: z.string(),
    columns: z.array(z.tuple([z.string(), z.number()])),
  }),
  z.object({ kind: z.literal("curves"), x: z.string(), y: z.string(), curves: z.array(StoredCurveSeries) }),
  z.object({
    kind: z.literal("flow"),
    start: TextLines,
    leftOut: TextLines,
    kept: TextLines,
    ends: z.array(TextLines),
  }),
  z.object({
    kind: z.literal("venn"),
    circles: z.array(z.object({ label: z.string(), tone: z.string() })),
    regions: z.array(z.object({ within: z.array(z.int()), text: z.string() })),
  }),
]);
type StoredChart = z.infer<typeof StoredChart>;

const StoredReportBlock = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("paragraph"), text: z.string() }),
  z.object({ kind: z.literal("heading"), text: z.string() }),
  z.object({ kind: z.literal("warning"), text: z.string() }),
  z.object({ kind: z.literal("list"), items: TextLines }),
  z.object({
    kind: z.literal("figure"),
    label: z.string().optional(),
    caption: z.string(),
    chart: StoredChart,
    note: z.string().optional(),
  }),
  z.object({
    kind: z.literal("table"),
    label: z.string().optional(),
    caption: z.string(),
    header: TextLines,
    rows: z.array(TextLines),
    labels: z.int(),
    grouped: z.boolean().optional(),
    stressed: z.int().optional(),
    note: z.string().optional(),
  }),
]);
type StoredReportBlock = z.infer<typeof StoredReportBlock>;

export const StoredReportDocument = z.object({
  title: z.string(),
  subtitle: z.string(),
  notices: TextLines,
  sections: z.array(
    z.object({
      id: z.string().optional(),
      title: z.string(),
      tab: z.string().optional(),
      site: z.string().optional(),
      blocks: z.array(StoredReportBlock),
    }),
  ),
});
export type StoredReportDocument = z.infer<typeof StoredReportDocument>;

function serializeIntervalChartRow(row: IntervalRow | ChartHeadingRow): StoredIntervalChartRow {
  if ("heading" in row) return { heading: row.heading, aside: row.annotation };
  const { label, value, interval, text } = row;
  return { label, tone: row.colorKey, value, interval, text, stressed: row.highlighted };
}

function deserializeIntervalChartRow(stored: StoredIntervalChartRow): IntervalRow | ChartHeadingRow {
  if ("heading" in stored) return { heading: stored.heading, annotation: stored.aside };
  const { label, value, interval, text } = stored;
  return { label, colorKey: stored.tone, value, interval, text, highlighted: stored.stressed };
}

function serializeBoxPlotRow(row: BoxPlotRow): StoredBoxPlotRow {
  return { label: row.label, tone: row.colorKey, spread: row.quantiles, text: row.text };
}

function deserializeBoxPlotRow(stored: StoredBoxPlotRow): BoxPlotRow {
  return { label: stored.label, colorKey: stored.tone, quantiles: stored.spread, text: stored.text };
}

function serializeCurveSeries(curve: CurveSeries): StoredCurveSeries {
  const { label, points, band, dashed } = curve;
  return { label, tone: curve.colorKey, points, band, dashed, dots: curve.showMarkers };
}

function deserializeCurveSeries(stored: StoredCurveSeries): CurveSeries {
  const { label, points, band, dashed } = stored;
  return { label, colorKey: stored.tone, points, band, dashed, showMarkers: stored.dots };
}

function serializeChart(chart: ReportChart): StoredChart {
  switch (chart.kind) {
    case "intervals":
      return {
        kind: "intervals",
        axis: chart.axisLabel,
        reference: chart.referenceValue,
        rows: chart.rows.map(serializeIntervalChartRow),
      };
    case "boxes":
      return {
        kind: "boxes",
        axis: chart.axisLabel,
        reference: chart.referenceValue,
        rows: chart.rows.map(serializeBoxPlotRow),
      };
    case "columns":
      return { kind: "columns", x: chart.xLabel, y: chart.yLabel, columns: chart.columns };
    case "curves":
      return { kind: "curves", x: chart.xLabel, y: chart.yLabel, curves: chart.curves.map(serializeCurveSeries) };
    case "flow":
      return { kind: "flow", start: chart.source, leftOut: chart.excluded, kept: chart.eligible, ends: chart.splits };
    case "venn":
      return {
        kind: "venn",
        circles: chart.circles.map((circle) => ({ label: circle.label, tone: circle.colorKey })),
        regions: chart.regions.map((region) => ({ within: region.circleIndexes, text: region.text })),
      };
  }
}

function deserializeChart(stored: StoredChart): ReportChart {
  switch (stored.kind) {
    case "intervals":
      return {
        kind: "intervals",
        axisLabel: stored.axis,
        referenceValue: stored.reference,
        rows: stored.rows.map(deserializeIntervalChartRow),
      };
    case "boxes":
      return {
        kind: "boxes",
        axisLabel: stored.axis,
        referenceValue: stored.reference,
        rows: stored.rows.map(deserializeBoxPlotRow),
      };
    case "columns":
      return { kind: "columns", xLabel: stored.x, yLabel: stored.y, columns: stored.columns };
    case "curves":
      return { kind: "curves", xLabel: stored.x, yLabel: stored.y, curves: stored.curves.map(deserializeCurveSeries) };
    case "flow":
      return {
        kind: "flow",
        source: stored.start,
        excluded: stored.leftOut,
        eligible: stored.kept,
        splits: stored.ends,
      };
    case "venn":
      return {
        kind: "venn",
        circles: stored.circles.map((circle) => ({ label: circle.label, colorKey: circle.tone })),
        regions: stored.regions.map((region) => ({ circleIndexes: region.within, text: region.text })),
      };
  }
}

function serializeBlock(block: ReportBlock): StoredReportBlock {
  if (block.kind === "figure") return { ...block, chart: serializeChart(block.chart) };
  if (block.kind !== "table") return block;
  const { kind, label, caption, header, rows, grouped, note } = block;
  return {
    kind,
    label,
    caption,
    header,
    rows,
    labels: block.labelColumnCount,
    grouped,
    stressed: block.highlightedRowIndex,
    note,
  };
}

function deserializeBlock(stored: StoredReportBlock): ReportBlock {
  if (stored.kind === "figure") return { ...stored, chart: deserializeChart(stored.chart) };
  if (stored.kind !== "table") return stored;
  const { kind, label, caption, header, rows, grouped, note } = stored;
  return {
    kind,
    label,
    caption,
    header,
    rows,
    labelColumnCount: stored.labels,
    grouped,
    highlightedRowIndex: stored.stressed,
    note,
  };
}

export function serializeReportDocument(report: ReportDocument): StoredReportDocument {
  const sections = report.sections.map((section) => ({ ...section, blocks: section.blocks.map(serializeBlock) }));
  return { ...report, sections };
}

export function deserializeReportDocument(stored: StoredReportDocument): ReportDocument {
  const sections = stored.sections.map((section) => ({ ...section, blocks: section.blocks.map(deserializeBlock) }));
  return { ...stored, sections };
}

export const reportDocumentSerializer = defineSerializer({
  name: "report document",
  schema: StoredReportDocument,
  serialize: serializeReportDocument,
  deserialize: deserializeReportDocument,
});
