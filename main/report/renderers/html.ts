import { readFileSync } from "node:fs";
import { describeChart, isHalfWidth } from "../charts/chart-option.ts";
import {
  type FigureBlock,
  getDisplayRows,
  type ReportBlock,
  type ReportDocument,
  type ReportSection,
  type TableBlock,
} from "../document.ts";
import { formatSectionTitle } from "../titles.ts";
import { FONT_PATHS, splitIntoFontRuns } from "./fonts.ts";
import { escapeXml, renderChartSvg } from "./svg.ts";

/** Blocks all scripts and network requests, whatever text the report contains. */
const CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; font-src data:";

const RIGHT_TO_LEFT_PHRASE_PATTERN =
  /[\p{sc=Arabic}\p{sc=Hebrew}](?:[\p{scx=Arabic}\p{sc=Hebrew}\p{M} \d]*[\p{sc=Arabic}\p{sc=Hebrew}\d])?/gu;

/** Escapes text, and isolates each right-to-left phrase so that it cannot reorder the numbers beside it. */
function renderText(text: string): string {
  return escapeXml(text).replaceAll(RIGHT_TO_LEFT_PHRASE_PATTERN, "<bdi>$&</bdi>");
}

function renderClassAttribute(...classNames: (string | false | undefined)[]): string {
  const value = classNames.filter(Boolean).join(" ");
  return value && ` class="${value}"`;
}

function renderElement(tag: string, text: string, className?: string): string {
  return `<${tag}${renderClassAttribute(className)}>${renderText(text)}</${tag}>`;
}

function renderCaption(tag: string, { label, caption }: FigureBlock | TableBlock): string {
  const prefix = label ? `${renderElement("b", `${label}.`)} ` : "";
  return `<${tag}>${prefix}${renderText(caption)}</${tag}>`;
}

function renderNote({ note }: FigureBlock | TableBlock): string {
  return note ? renderElement("p", note, "note") : "";
}

function renderTable(table: TableBlock): string {
  const renderCells = (tag: "th" | "td", row: string[]) =>
    row.map((cell, index) => renderElement(tag, cell, index < table.labelColumnCount ? undefined : "numeric")).join("");
  const bodyRows = getDisplayRows(table).map((row, index) => {
    const classAttribute = renderClassAttribute(
      index === table.highlightedRowIndex && "highlighted",
      table.grouped && row[0] === "" && "group-continuation",
    );
    return `<tr${classAttribute}>${renderCells("td", row)}</tr>`;
  });
  const head = `${renderCaption("caption", table)}<thead><tr>${renderCells("th", table.header)}</tr></thead>`;
  return `<div class="table"><table>${head}<tbody>\n${bodyRows.join("\n")}\n</tbody></table>${renderNote(table)}</div>`;
}

function renderFigure(figure: FigureBlock): string {
  const { chart } = figure;
  const image = `<div role="img" aria-label="${escapeXml(describeChart(chart))}">${renderChartSvg(chart)}</div>`;
  const classAttribute = renderClassAttribute(isHalfWidth(chart) && "half-width");
  return `<figure${classAttribute}>${renderCaption("figcaption", figure)}${image}${renderNote(figure)}</figure>`;
}

function renderBlock(block: ReportBlock): string {
  switch (block.kind) {
    case "paragraph":
      return renderElement("p", block.text);
    case "heading":
      return renderElement("h3", block.text);
    case "warning":
      return renderElement("p", block.text, "warning");
    case "list":
      return `<ul>${block.items.map((item) => renderElement("li", item)).join("")}</ul>`;
    case "table":
      return renderTable(block);
    case "figure":
      return renderFigure(block);
  }
}

function renderSection(section: ReportSection, index: number): string {
  const heading = renderElement("h2", formatSectionTitle(section));
  return `<section id="section-${index + 1}">\n${heading}\n${section.blocks.map(renderBlock).join("\n")}\n</section>`;
}

/** A site's consecutive sections share one link. */
function renderTableOfContents(sections: ReportSection[]): string {
  const links = sections.flatMap(({ title, site }, index) => {
    if (site && site === sections[index - 1]?.site) return [];
    return [`<a href="#section-${index + 1}">${renderText(site ?? title)}</a>`];
  });
  return links.length > 2 ? `<nav aria-label="Contents">${links.join("\n")}</nav>` : "";
}

/** Embeds the fallback fonts that the report uses, because an offline workstation may have no font for a site's name. */
function renderFontFaces(report: ReportDocument): string {
  const distinctCharacters = [...new Set(JSON.stringify(report))].join("");
  const families = new Set(splitIntoFontRuns(distinctCharacters).map(({ font }) => font));
  families.delete("Roboto");
  return Array.from(families, (family) => {
    const base64 = readFileSync(FONT_PATHS[family].normal, "base64");
    return `@font-face { font-family: "Report ${family}"; src: url(data:font/woff;base64,${base64}); }\n`;
  }).join("");
}

/** Renders a self-contained page. `report` must come from `finalizeReport`. */
export function renderHtml(report: ReportDocument): string {
  const { title, subtitle, notices, sections } = report;
  const styleSheet = readFileSync(new URL("../../../resources/report.css", import.meta.url), "utf8");
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${CONTENT_SECURITY_POLICY}">
<title>${escapeXml(title)}</title>
<style>${renderFontFaces(report)}${styleSheet}</style>
</head>
<body>
${renderTableOfContents(sections)}
<main>
${renderElement("h1", title)}
${renderElement("p", [`${subtitle}.`, ...notices].join(" "), "subtitle")}
${sections.map(renderSection).join("\n")}
</main>
</body>
</html>
`;
}
