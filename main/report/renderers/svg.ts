import { createRequire } from "node:module";
import { buildChartOption, FULL_WIDTH, getChartSize } from "../charts/chart-option.ts";
import { getDisplayRows, type ReportChart, type TableBlock } from "../document.ts";
import { PRINT_PALETTE } from "../palette.ts";
import { loadFont, splitIntoFontRuns } from "./fonts.ts";
import { CELL_PADDING, layOutTable, wrapCellText } from "./table-layout.ts";

// The single-file CommonJS build loads several times faster than the library's 600 ES modules.
const echarts = createRequire(import.meta.url)("echarts") as typeof import("echarts");

const FONT_FAMILY = "Roboto, Helvetica, Arial, sans-serif";
const TABLE_FONT_SIZES = [11.5, 11, 10.5, 10, 9.5, 9];
/** In ems. */
const LINE_HEIGHT = 1.3;
/** From the vertical center of a line of text to its baseline, in ems. */
const BASELINE_OFFSET = 0.35;
export const HIGHLIGHTED_ROW_COLOR = "#e6f0f8";

export function escapeXml(text: string): string {
  return text.replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

const NAMED_ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"' };

function unescapeXml(markup: string): string {
  return markup.replaceAll(
    /&(?:#(\d+)|(\w+));/g,
    (_entity, charCode?: string, name: string = "") => NAMED_ENTITIES[name] ?? String.fromCharCode(Number(charCode)),
  );
}

/** The style sheet and attributes that ECharts adds for hover effects and hydration, which a static image does not use. */
const INTERACTIVE_MARKUP_PATTERN = /<style[^]*<\/style>|(?<=<[^<>]*) (?:ecmeta_\w+|class)="[^"]*"/g;

/** The HTML, the PDF and the images draw the same charts. */
const chartSvgCache = new WeakMap<ReportChart, string>();

export function renderChartSvg(chart: ReportChart): string {
  return chartSvgCache.getOrInsertComputed(chart, () => {
    const size = getChartSize(chart);
    const instance = echarts.init(null, null, { renderer: "svg", ssr: true, ...size });
    instance.setOption(buildChartOption(chart, { width: size.width, palette: PRINT_PALETTE, fontFamily: FONT_FAMILY }));
    const svg = instance.renderToSVGString().replaceAll(INTERACTIVE_MARKUP_PATTERN, "");
    instance.dispose();
    return svg;
  });
}

export function renderTableSvg(table: TableBlock): string {
  const { fontSize, columnWidths } = layOutTable(table, FULL_WIDTH, TABLE_FONT_SIZES);
  const padding = CELL_PADDING * fontSize;
  const lineHeight = LINE_HEIGHT * fontSize;
  const elements: string[] = [];
  let top = 0;
  for (const [rowIndex, row] of [table.header, ...getDisplayRows(table)].entries()) {
    const isHeader = rowIndex === 0;
    const isHighlighted = rowIndex - 1 === table.highlightedRowIndex;
    const isBold = isHeader || isHighlighted;
    const cells = row.map((text, columnIndex) => {
      const width = columnWidths[columnIndex]!;
      return { width, lines: wrapCellText(text, width / fontSize, isBold) };
    });
    const rowHeight = lineHeight * Math.max(...cells.map(({ lines }) => lines.length)) + padding;
    if (isHighlighted) {
      const bounds = `y="${top.toFixed(1)}" width="${FULL_WIDTH}" height="${rowHeight.toFixed(1)}"`;
      elements.push(`<rect ${bounds} fill="${HIGHLIGHTED_ROW_COLOR}"/>`);
    }

    const textStyle = `style="font-size:${fontSize}px;font-weight:${isBold ? 600 : 400}" fill="${PRINT_PALETTE.text}"`;
    let left = padding;
    for (const [columnIndex, { width, lines }] of cells.entries()) {
      const isLabel = columnIndex < table.labelColumnCount;
      const x = isLabel ? left : left + width;
      for (const [lineIndex, line] of lines.entries()) {
        if (!line) continue;
        const y = top + padding / 2 + lineHeight * (lineIndex + 0.5);
        const position = `x="${x.toFixed(1)}" y="${y.toFixed(1)}" text-anchor="${isLabel ? "start" : "end"}"`;
        elements.push(`<text dominant-baseline="central" ${position} ${textStyle}>${escapeXml(line)}</text>`);
      }
      left += width + 2 * padding;
    }

    top += rowHeight;
    const borderColor = isHeader ? PRINT_PALETTE.muted : PRINT_PALETTE.border;
    elements.push(`<path d="M0 ${top.toFixed(1)}H${FULL_WIDTH}" stroke="${borderColor}" stroke-width="0.7"/>`);
  }
  const height = Math.ceil(top + 1);
  const size = `width="${FULL_WIDTH}" height="${height}" viewBox="0 0 ${FULL_WIDTH} ${height}"`;
  return `<svg ${size} xmlns="http://www.w3.org/2000/svg" font-family="${FONT_FAMILY}">\n${elements.join("\n")}\n</svg>`;
}

/** The fraction of a text's width that lies to the left of its x, by `text-anchor`. */
const ANCHOR_FRACTIONS: Record<string, number> = { middle: 0.5, end: 1 };

/** Returns a <path> with the glyph outlines of a <text> element. */
function renderGlyphOutlines(runs: ReturnType<typeof splitIntoFontRuns>, textAttributes: string): string {
  const getAttribute = (name: string) => new RegExp(` ${name}="([^"]*)"`).exec(textAttributes)?.[1] ?? "";
  const fontSize = Number(/([\d.]+)px/.exec(textAttributes)?.[1]);
  const isBold = /\b600\b/.test(getAttribute("style"));
  let pathData = "";
  let textWidth = 0;
  for (const run of runs) {
    const font = loadFont(run.font, isBold);
    const scale = fontSize / font.unitsPerEm;
    const { glyphs, positions } = font.layout(run.text);
    for (const [index, { path }] of glyphs.entries()) {
      const { xAdvance, xOffset, yOffset } = positions[index]!;
      // Font coordinates point up, and SVG coordinates point down.
      pathData += path.transform(scale, 0, 0, -scale, textWidth + scale * xOffset, -scale * yOffset).toSVG();
      textWidth += scale * xAdvance;
    }
  }
  const left = Number(getAttribute("x")) - textWidth * (ANCHOR_FRACTIONS[getAttribute("text-anchor")] ?? 0);
  const baseline = Number(getAttribute("y")) + BASELINE_OFFSET * fontSize;
  const transform = `${getAttribute("transform")} translate(${left} ${baseline})`;
  return `<path transform="${transform}" fill="${getAttribute("fill")}" d="${pathData}"/>`;
}

/** Replaces text that needs a fallback font with its outlines, because the PDF and PNG renderers draw SVG text only in Roboto. */
export function convertFallbackTextToPaths(svg: string): string {
  return svg.replaceAll(/<text([^>]*)>([^<]*)<\/text>/g, (_element, attributes: string, content: string) => {
    const runs = splitIntoFontRuns(unescapeXml(content));
    if (runs.some(({ font }) => font !== "Roboto")) return renderGlyphOutlines(runs, attributes);
    return `<text${attributes}>${escapeXml(runs.map(({ text }) => text).join(""))}</text>`;
  });
}
