import pdfmake from "pdfmake";
import type { Content, ContentText, Style } from "pdfmake/interfaces";
import { isHalfWidth } from "../charts/chart-option.ts";
import {
  type FigureBlock,
  getDisplayRows,
  type ReportBlock,
  type ReportDocument,
  type ReportSection,
  type TableBlock,
} from "../document.ts";
import { PRINT_PALETTE } from "../palette.ts";
import { formatSectionTitle } from "../titles.ts";
import { FONT_PATHS, splitIntoFontRuns } from "./fonts.ts";
import { convertFallbackTextToPaths, HIGHLIGHTED_ROW_COLOR, renderChartSvg } from "./svg.ts";
import { CELL_PADDING, layOutTable, wrapCellText } from "./table-layout.ts";

// Lengths are in points.
const A4_WIDTH = 595;
const PAGE_MARGIN = 48;
const CONTENT_WIDTH = A4_WIDTH - 2 * PAGE_MARGIN;
const COLUMN_GAP = 16;
const MAX_FIGURE_HEIGHT = 640;
const TABLE_FONT_SIZES = [8, 7.5, 7, 6.5];

/** A table with more lines may break across pages, because moving all of it would leave a large gap. */
const MAX_UNBREAKABLE_LINES = 14;
/** The limit for a table directly under a heading, where a page break could orphan the heading. */
const MAX_UNBREAKABLE_LINES_UNDER_HEADING = 40;
/** The number of rows that stay on the same page as a table's caption. */
const ROWS_KEPT_WITH_HEADER = 3;

/** The fallback fonts have more leading than Roboto. */
const LINE_HEIGHTS = { Roboto: undefined, Arabic: 0.72, Chinese: 0.9 };

const allowedFontPaths = Object.values(FONT_PATHS).flatMap((pathsByWeight) => Object.values(pathsByWeight));
pdfmake.setFonts(FONT_PATHS);
pdfmake.setUrlAccessPolicy(() => false);
pdfmake.setLocalAccessPolicy((path) => allowedFontPaths.includes(path));

function renderInlines(text: string) {
  return splitIntoFontRuns(text).map((run) => ({ ...run, lineHeight: LINE_HEIGHTS[run.font] }));
}

function renderText(text: string, style: Style = {}): ContentText {
  const inlines = renderInlines(text);
  const [first] = inlines;
  return { text: inlines.length === 1 && first?.font === "Roboto" ? first.text : inlines, ...style };
}

function renderCaption({ label, caption }: FigureBlock | TableBlock): ContentText {
  const prefix = label ? [{ text: `${label}. `, bold: true, color: PRINT_PALETTE.accent }] : [];
  return { text: [...prefix, ...renderInlines(caption)], fontSize: 8.5, lineHeight: 1.1, margin: [0, 0, 0, 4] };
}

function renderNote({ note }: FigureBlock | TableBlock): ContentText[] {
  if (!note) return [];
  return [renderText(note, { fontSize: 7.5, lineHeight: 1.1, color: PRINT_PALETTE.muted, margin: [0, 3, 0, 0] })];
}

function renderWarning(text: string): Content {
  return {
    layout: { vLineWidth: (lineIndex) => (lineIndex === 0 ? 2 : 0), vLineColor: "#b36b00", hLineWidth: () => 0 },
    margin: [0, 1, 0, 3],
    unbreakable: true,
    table: {
      widths: [CONTENT_WIDTH - 10],
      body: [[renderText(text, { fontSize: 8.5, lineHeight: 1.1, fillColor: "#fdf3df", margin: [4, 2] })]],
    },
  };
}

/** `leadIn` is the headings and introduction that must stay on the same page as the table. */
function renderTable(table: TableBlock, leadIn: Content[]): Content {
  const { header, labelColumnCount, highlightedRowIndex } = table;
  const { fontSize, columnWidths } = layOutTable(table, CONTENT_WIDTH, TABLE_FONT_SIZES);
  const rows = getDisplayRows(table);
  const countLines = (row: string[]) =>
    Math.max(...row.map((text, index) => wrapCellText(text, columnWidths[index]! / fontSize).length));
  const lineCount = rows.reduce((sum, row) => sum + countLines(row), 0);
  const renderCells = (row: string[], style: Style) =>
    row.map((text, index) => renderText(text, { alignment: index < labelColumnCount ? "left" : "right", ...style }));

  // pdfmake repeats header rows on each page, so the caption is one of them.
  const captionRow = [
    { stack: [renderCaption(table)], colSpan: header.length, fontSize: 9.5 },
    ...header.slice(1).map(() => ""),
  ];
  const headerRows = [captionRow, renderCells(header, { color: PRINT_PALETTE.muted, bold: true })];
  const bodyRows = rows.map((row, index) =>
    renderCells(row, index === highlightedRowIndex ? { bold: true, fillColor: HIGHLIGHTED_ROW_COLOR } : {}),
  );
  // Horizontal border n lies above row n, counting the header rows.
  const isInsideGroup = (borderIndex: number) =>
    table.grouped && borderIndex > headerRows.length && rows[borderIndex - headerRows.length]?.[0] === "";
  const isOuterBorder = (borderIndex: number) =>
    borderIndex <= headerRows.length || borderIndex === headerRows.length + rows.length;
  const tableContent: Content = {
    fontSize,
    lineHeight: 1.05,
    table: {
      headerRows: headerRows.length,
      keepWithHeaderRows: Math.min(ROWS_KEPT_WITH_HEADER, rows.length),
      dontBreakRows: true,
      widths: columnWidths,
      body: [...headerRows, ...bodyRows],
    },
    layout: {
      vLineWidth: () => 0,
      hLineWidth: (borderIndex) => (borderIndex === 0 || isInsideGroup(borderIndex) ? 0 : 0.5),
      hLineColor: (borderIndex) => (isOuterBorder(borderIndex) ? PRINT_PALETTE.muted : PRINT_PALETTE.border),
      paddingLeft: (columnIndex) => (columnIndex === 0 ? 0 : CELL_PADDING * fontSize),
      paddingRight: (columnIndex) => (columnIndex === header.length - 1 ? 2 : 1) * CELL_PADDING * fontSize,
      paddingTop: (rowIndex) => (rowIndex === 0 ? 0 : 2),
      paddingBottom: (rowIndex) => (rowIndex === 0 ? 0 : 1.5),
    },
  };
  return {
    stack: [...leadIn, tableContent, ...renderNote(table)],
    margin: [0, 4, 0, 10],
    unbreakable: lineCount <= (leadIn.length > 0 ? MAX_UNBREAKABLE_LINES_UNDER_HEADING : MAX_UNBREAKABLE_LINES),
  };
}

function renderFigure(figure: FigureBlock): Content {
  const width = isHalfWidth(figure.chart) ? (CONTENT_WIDTH - COLUMN_GAP) / 2 : CONTENT_WIDTH;
  const svg = convertFallbackTextToPaths(renderChartSvg(figure.chart));
  return {
    stack: [renderCaption(figure), { svg, fit: [width, MAX_FIGURE_HEIGHT] }, ...renderNote(figure)],
    unbreakable: true,
    margin: [0, 4, 0, 8],
  };
}

function renderBlock(block: Exclude<ReportBlock, TableBlock>): Content {
  switch (block.kind) {
    case "paragraph":
      return renderText(block.text, { margin: [0, 0, 0, 6] });
    case "heading":
      return renderText(block.text, { bold: true, fontSize: 10.5, margin: [0, 6, 0, 3] });
    case "warning":
      return renderWarning(block.text);
    case "list":
      return { ul: block.items.map((item) => renderText(item, { margin: [0, 0, 0, 3] })), margin: [0, 0, 0, 4] };
    case "figure":
      return renderFigure(block);
  }
}

function isHalfWidthFigure(block: ReportBlock | undefined): block is FigureBlock {
  return block?.kind === "figure" && isHalfWidth(block.chart);
}

/** Returns whether `blocks[index]` starts one or two paragraphs that are followed by a table or figure. */
function isIntroduction(blocks: ReportBlock[], index: number): boolean {
  const nextKind = blocks.slice(index, index + 3).find(({ kind }) => kind !== "paragraph")?.kind;
  return nextKind === "table" || nextKind === "figure";
}

/** Puts half-width figures side by side, and keeps each heading and its introduction on a page with the next block. */
function renderSection(section: ReportSection): Content[] {
  const { blocks } = section;
  const titleStyle: Style = { fontSize: 13, bold: true, color: PRINT_PALETTE.accent, margin: [0, 10, 0, 4] };
  const content: Content[] = [];
  let leadIn: Content[] = [renderText(formatSectionTitle(section), titleStyle)];
  for (let index = 0; index < blocks.length; index++) {
    const block = blocks[index]!;
    const nextBlock = blocks[index + 1];
    const isLeadIn =
      block.kind === "heading" || (block.kind === "paragraph" && leadIn.length > 0 && isIntroduction(blocks, index));
    if (nextBlock && isLeadIn) {
      leadIn.push(renderBlock(block));
      continue;
    }
    if (block.kind === "table") {
      content.push(renderTable(block, leadIn));
    } else if (isHalfWidthFigure(block) && isHalfWidthFigure(nextBlock)) {
      const figureRow = { columns: [renderFigure(block), renderFigure(nextBlock)], columnGap: COLUMN_GAP };
      content.push({ stack: [...leadIn, figureRow], unbreakable: true });
      index++;
    } else {
      content.push({ stack: [...leadIn, renderBlock(block)], unbreakable: leadIn.length > 0 });
    }
    leadIn = [];
  }
  return content;
}

/** pdfmake starts a new page when a bottom margin does not fit, so the last block's would leave a blank page. */
function removeBottomMargin(content: Content | undefined): void {
  if (typeof content !== "object" || Array.isArray(content)) return;
  if ("margin" in content && Array.isArray(content.margin) && content.margin.length === 4) content.margin[3] = 0;
  removeBottomMargin((content.stack ?? content.ul)?.at(-1));
}

/** Renders an A4 document. The report must come from `finalizeReport`. */
export function renderPdf({ title, subtitle, notices, sections }: ReportDocument): Promise<Buffer> {
  const body = sections.flatMap(renderSection);
  removeBottomMargin(body.at(-1));
  return pdfmake
    .createPdf({
      info: { title, creator: "Triptych" },
      language: "en",
      pageMargins: PAGE_MARGIN,
      defaultStyle: { fontSize: 9.5, lineHeight: 1.2, color: PRINT_PALETTE.text },
      footer: (pageNumber, pageCount) => ({
        columns: [
          { ...renderText(notices[0] ?? ""), width: "*" },
          { text: `${pageNumber} of ${pageCount}`, width: "auto" },
        ],
        fontSize: 7.5,
        color: PRINT_PALETTE.muted,
        margin: [PAGE_MARGIN, 16],
      }),
      content: [
        renderText(title, { fontSize: 20, bold: true, lineHeight: 1.1 }),
        renderText([`${subtitle}.`, ...notices].join(" "), { fontSize: 8.5, color: PRINT_PALETTE.muted }),
        ...body,
      ],
    })
    .getBuffer();
}
