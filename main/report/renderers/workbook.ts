import writeWorkbook, { type Row } from "write-excel-file/node";
import { describeChartItems } from "../charts/chart-option.ts";
import {
  type FigureBlock,
  formatCaption,
  type ReportBlock,
  type ReportDocument,
  type ReportSection,
  type TableBlock,
} from "../document.ts";
import { formatSectionTitle } from "../titles.ts";

/** Excel's limit. */
const MAX_SHEET_NAME_LENGTH = 31;
const MAX_SHEET_SITE_LENGTH = 16;
const SIZED_COLUMN_COUNT = 14;
/** In characters. */
const COLUMN_WIDTH = 24;
const BLANK_ROW: Row = [];

/** A string cell is never evaluated as a formula, even if it starts with "=". */
function createTextCell(value: string, fontWeight?: "bold") {
  return { type: String, value, fontWeight };
}

/** A plain number becomes a numeric cell. Other values, such as "0.65 (0.61 to 0.70)", stay text. */
function createValueCell(value: string) {
  if (!/^−?[\d,]+(\.\d+)?$/.test(value)) return { ...createTextCell(value), align: "right" as const };
  return { type: Number, value: Number(value.replace("−", "-").replaceAll(",", "")) };
}

/** Renders only the diagrams, because no table has their counts. */
function renderFigure(figure: FigureBlock): Row[] {
  if (figure.chart.kind !== "flow" && figure.chart.kind !== "venn") return [];
  const itemRows = describeChartItems(figure.chart).map((item) => [createTextCell(item)]);
  return [BLANK_ROW, [createTextCell(formatCaption(figure), "bold")], ...itemRows, BLANK_ROW];
}

function renderTable(table: TableBlock): Row[] {
  const bodyRows = table.rows.map((row) =>
    row.map((value, index) => (index < table.labelColumnCount ? createTextCell(value) : createValueCell(value))),
  );
  return [
    BLANK_ROW,
    [createTextCell(formatCaption(table), "bold")],
    table.header.map((title) => createTextCell(title, "bold")),
    ...bodyRows,
    ...(table.note ? [[createTextCell(table.note)]] : []),
    BLANK_ROW,
  ];
}

function renderBlock(block: ReportBlock): Row[] {
  switch (block.kind) {
    case "paragraph":
    case "warning":
      return [[createTextCell(block.text)]];
    case "heading":
      return [[createTextCell(block.text, "bold")]];
    case "list":
      return block.items.map((item) => [createTextCell(item)]);
    case "table":
      return renderTable(block);
    case "figure":
      return renderFigure(block);
  }
}

/** The section number makes the name unique. Characters that Excel or XML forbids become spaces. */
function formatSheetName({ title, site }: ReportSection, sectionIndex: number): string {
  const name = site ? `${site.slice(0, MAX_SHEET_SITE_LENGTH)}, ${title.toLowerCase()}` : title;
  const sanitized = `${sectionIndex + 1} ${name}`.replaceAll(/[\\/?*[\]:'"<>&\s]+/g, " ");
  return sanitized.slice(0, MAX_SHEET_NAME_LENGTH).toWellFormed().trim();
}

/** Renders one sheet for each section, with its text and tables. The report must come from `finalizeReport`. */
export function renderWorkbook({ notices, sections }: ReportDocument): Promise<Buffer> {
  const sheets = sections.map((section, index) => ({
    sheet: formatSheetName(section, index),
    columns: Array.from({ length: SIZED_COLUMN_COUNT }, () => ({ width: COLUMN_WIDTH })),
    data: [
      [createTextCell(formatSectionTitle(section), "bold")],
      ...notices.map((notice) => [createTextCell(notice)]),
      BLANK_ROW,
      ...section.blocks.flatMap(renderBlock),
      ...(section.workbookTables ?? []).flatMap(renderTable),
    ],
  }));
  return writeWorkbook(sheets).toBuffer();
}
