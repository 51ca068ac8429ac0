// The document model that the window and every renderer draw. It holds plain text: each renderer does its own escaping.
import { escapeMultilineText } from "../lib/control-characters.ts";

/** What a color stands for: an input's name, a verdict, "chosen" (the selected model) or "neutral". */
export type ColorKey = string;

type IntervalBounds = [low: number, high: number];

/** One estimate in a forest plot. */
export interface IntervalRow {
  label: string;
  colorKey: ColorKey;
  /** If null, the row has only its label and text. */
  value: number | null;
  interval: IntervalBounds | null;
  /** Drawn to the right of the row. Defaults to the formatted value and interval. */
  text?: string;
  /** Draws a diamond marker and bold text. */
  highlighted?: boolean;
}

/** A full-width heading above a group of rows in a forest plot. */
export interface ChartHeadingRow {
  heading: string;
  /** Right-aligned secondary text. */
  annotation: string;
}

export interface CurveSeries {
  label: string;
  colorKey: ColorKey;
  points: [x: number, y: number][];
  /** The confidence interval of each point's y. */
  band?: (IntervalBounds | null)[];
  dashed?: boolean;
  showMarkers?: boolean;
}

export interface BoxPlotRow {
  label: string;
  colorKey: ColorKey;
  /** The five-number summary: minimum, quartiles and maximum. */
  quantiles: number[];
  text: string;
}

export type ReportChart =
  | { kind: "intervals"; axisLabel: string; referenceValue: number; rows: (IntervalRow | ChartHeadingRow)[] }
  | { kind: "boxes"; axisLabel: string; referenceValue?: number; rows: BoxPlotRow[] }
  | { kind: "columns"; xLabel: string; yLabel: string; columns: [label: string, value: number][] }
  | { kind: "curves"; xLabel: string; yLabel: string; curves: CurveSeries[] }
  /** A participant flow diagram. Each node is a list of text lines, of which the first is its title. */
  | { kind: "flow"; source: string[]; excluded: string[]; eligible: string[]; splits: string[][] }
  | {
      kind: "venn";
      circles: { label: string; colorKey: ColorKey }[];
      /** A region lies inside the circles of `circleIndexes`, and outside all others. */
      regions: { circleIndexes: number[]; text: string }[];
    };

export type ChartOfKind<Kind extends ReportChart["kind"]> = Extract<ReportChart, { kind: Kind }>;

export interface FigureBlock {
  kind: "figure";
  /** Such as "Figure 3". Set by `finalizeReport`. */
  label?: string;
  caption: string;
  chart: ReportChart;
  note?: string;
}

export interface TableBlock {
  kind: "table";
  /** Such as "Table 3". Set by `finalizeReport`. */
  label?: string;
  caption: string;
  header: string[];
  rows: string[][];
  /** The number of leading text columns. The remaining columns are numeric, and right-aligned. */
  labelColumnCount: number;
  /** Whether adjacent rows with the same first cell form a group. */
  grouped?: boolean;
  highlightedRowIndex?: number;
  note?: string;
}

export type ReportBlock =
  | { kind: "paragraph"; text: string }
  | { kind: "heading"; text: string }
  | { kind: "warning"; text: string }
  | { kind: "list"; items: string[] }
  | FigureBlock
  | TableBlock;

export interface ReportSection {
  /** Identifies a section of the study report whatever its title, such as "results". */
  id?: string;
  title: string;
  /** The label of the window's tab that shows the section. Defaults to `title`. */
  tab?: string;
  /** The site's title, in a section that is repeated for each site. */
  site?: string;
  blocks: ReportBlock[];
  /** Unnumbered tables that only the workbook has, after `blocks`. */
  workbookTables?: TableBlock[];
}

export interface ReportDocument {
  title: string;
  subtitle: string;
  notices: string[];
  sections: ReportSection[];
}

export function createParagraph(text: string): ReportBlock {
  return { kind: "paragraph", text };
}

export function createHeading(text: string): ReportBlock {
  return { kind: "heading", text };
}

export function createWarningBlock(text: string): ReportBlock {
  return { kind: "warning", text };
}

export function listCaptionedBlocks({ sections }: ReportDocument): (FigureBlock | TableBlock)[] {
  return sections.flatMap(({ blocks }) => blocks).filter((block) => block.kind === "figure" || block.kind === "table");
}

/**
 * Returns a copy that is ready to render, with its tables and figures numbered. Control and bidirectional characters
 * are escaped, so that a site's name cannot reorder the text around it or send commands to a terminal.
 */
export function finalizeReport(report: ReportDocument, { numbered = true } = {}): ReportDocument {
  const escaped = JSON.parse(JSON.stringify(report), (_key, value: unknown) =>
    typeof value === "string" ? escapeMultilineText(value) : value,
  ) as ReportDocument;
  if (!numbered) return escaped;
  const counts = { table: 0, figure: 0 };
  for (const block of listCaptionedBlocks(escaped))
    block.label = `${block.kind === "table" ? "Table" : "Figure"} ${++counts[block.kind]}`;
  return escaped;
}

/** Splits a wide table into parts of at most `maxValueColumns` numeric columns. Each part repeats the label columns. */
export function splitTableByColumns(table: TableBlock, maxValueColumns: number): TableBlock[] {
  const { header, rows, labelColumnCount, caption, note } = table;
  const valueColumnCount = header.length - labelColumnCount;
  const partCount = Math.ceil(valueColumnCount / maxValueColumns);
  const columnsPerPart = Math.ceil(valueColumnCount / partCount);
  return Array.from({ length: partCount }, (_, partIndex) => {
    const start = labelColumnCount + partIndex * columnsPerPart;
    const sliceRow = (row: string[]) => [
      ...row.slice(0, labelColumnCount),
      ...row.slice(start, start + columnsPerPart),
    ];
    return {
      ...table,
      caption: partCount > 1 ? `${caption} (${partIndex + 1} of ${partCount})` : caption,
      header: sliceRow(header),
      rows: rows.map(sliceRow),
      note: partIndex === partCount - 1 ? note : undefined,
    };
  });
}

/** Returns the rows to draw: in a grouped table, a first cell that repeats the one above it is blank. */
export function getDisplayRows<Cell>({ rows, grouped }: { rows: Cell[][]; grouped?: boolean }): (Cell | "")[][] {
  return rows.map((row, index) => (grouped && row[0] === rows[index - 1]?.[0] ? ["", ...row.slice(1)] : row));
}

export function formatCaption({ label, caption }: FigureBlock | TableBlock): string {
  return label ? `${label}. ${caption}` : caption;
}
