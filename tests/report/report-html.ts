// Extracts tables and chart contents from report.html, as a reader of the file could.

const MODEL_CURVE_COLOR = "#175d92";
const REFERENCE_CURVE_COLOR = "#8a94a1";

/** Returns the number that `text` starts with, or null for text such as "few" or "suppressed". */
export function parseLeadingNumber(text = ""): number | null {
  return /^\d/.test(text) ? Number.parseFloat(text.replaceAll(",", "")) : null;
}

function stripMarkup(markup = ""): string {
  const text = markup.replaceAll(/<[^>]*>/g, "");
  return text.replaceAll(/&#(\d+);/g, (_entity, charCode: string) => String.fromCharCode(Number(charCode)));
}

interface ParsedTable {
  header: string[];
  /** A blank first cell is filled from the row above. */
  rows: string[][];
}

function parseTable(markup: string): ParsedTable {
  const rows: string[][] = [];
  for (const rowMarkup of markup.split("</tr>")) {
    const cells = Array.from(rowMarkup.matchAll(/<t[hd][^>]*>(.*?)<\/t[hd]>/gs), ([, cell]) => stripMarkup(cell));
    if (cells.length > 0) rows.push(cells.with(0, cells[0] || (rows.at(-1)?.[0] ?? "")));
  }
  return { header: rows[0] ?? [], rows: rows.slice(1) };
}

/** Returns the tables whose caption contains `captionText`. */
export function findTables(html: string, captionText: string): ParsedTable[] {
  return Array.from(html.matchAll(/<table><caption>(.*?)<\/caption>(.*?)<\/table>/gs))
    .filter(([, caption]) => stripMarkup(caption).includes(captionText))
    .map(([, , body = ""]) => parseTable(body));
}

/** Returns the SVG of the first figure whose caption contains `captionText`. */
export function findChartSvg(html: string, captionText: string): string | undefined {
  const figures = html.matchAll(/<figcaption>(.*?)<\/figcaption>.*?(<svg.*?<\/svg>)/gs);
  return figures.find(([, caption]) => stripMarkup(caption).includes(captionText))?.[2];
}

export function listSvgTexts(svg = ""): string[] {
  return Array.from(svg.matchAll(/<text[^>]*>([^<]*)<\/text>/g), ([, text]) => stripMarkup(text));
}

function parsePolyline(svg: string, color: string): { x: number; y: number }[] {
  const paths = svg.matchAll(/<path d="(M[\d. L]+)" fill="none"[^>]*stroke="(#\w+)"/g);
  const pathData = paths.find(([, , stroke]) => stroke === color)![1]!;
  return Array.from(pathData.matchAll(/([\d.]+) ([\d.]+)/g), ([, x, y]) => ({ x: Number(x), y: Number(y) }));
}

/** Converts the ROC curve's pixels to rates, using the chance diagonal from (0, 0) to (1, 1) as the scale. */
export function parseRocPoints(svg: string): { falsePositiveRate: number; truePositiveRate: number }[] {
  const diagonal = parsePolyline(svg, REFERENCE_CURVE_COLOR);
  const origin = diagonal[0]!;
  const corner = diagonal[1]!;
  return parsePolyline(svg, MODEL_CURVE_COLOR).map(({ x, y }) => ({
    falsePositiveRate: (x - origin.x) / (corner.x - origin.x),
    truePositiveRate: (y - origin.y) / (corner.y - origin.y),
  }));
}
