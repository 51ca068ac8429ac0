import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { extractText } from "unpdf";
import { expect, test } from "vitest";
import {
  createParagraph,
  createWarningBlock,
  type ReportDocument,
  type TableBlock,
} from "../../main/report/document.ts";
import { formatDecimal } from "../../main/report/format.ts";
import { buildFrontMatter } from "../../main/report/front-matter.ts";
import { renderPdf } from "../../main/report/renderers/pdf.ts";
import { CELL_PADDING, layOutTable } from "../../main/report/renderers/table-layout.ts";
import { formatResultsJson, writeReportFiles } from "../../main/report/report-files.ts";
import { createTempDirectory } from "../support/temp-files.ts";

/** Creates a report with one section for `site`, and one table cell with its name. */
function createReport(site: string): ReportDocument {
  const table: TableBlock = { kind: "table", caption: "Sites", header: ["Site"], rows: [[site]], labelColumnCount: 1 };
  return { ...buildFrontMatter("Title", false), sections: [{ title: "Section", site, blocks: [table] }] };
}

test("a report replaces its own study's earlier one, and no other study's", async () => {
  const outputDirectory = createTempDirectory();
  const writeReport = (site: string, study: string) =>
    writeReportFiles(outputDirectory, createReport(site), { kind: "study", study, warnings: [] });
  await writeReport("East", "first");
  await writeReport("North", "first");
  await expect(writeReport("West", "second")).rejects.toThrow(/another study's report/);
  expect(readFileSync(join(outputDirectory, "report.html"), "utf8")).toContain("North");
  expect(readdirSync(outputDirectory).sort()).toEqual([
    "figures",
    "report.html",
    "report.pdf",
    "results.json",
    "tables.xlsx",
  ]);
});

test("a number that combining reads from results.json is displayed as the original is, and is within 0.00005 of it", async () => {
  const nearTie = fc.tuple(fc.integer({ min: -2000, max: 2000 }), fc.double({ min: -6e-5, max: 6e-5, noNaN: true }));
  await fc.assert(
    fc.property(nearTie, ([step, offset]) => {
      const value = step / 2000 + offset;
      for (const [entry, digits] of [
        [{ chosen: true, value }, 2],
        [{ question: "text", value }, 3],
      ] as const) {
        const stored = JSON.parse(formatResultsJson(entry)) as { value: number };
        expect(formatDecimal(stored.value, digits)).toBe(formatDecimal(value, digits));
        expect(Math.abs(stored.value - value)).toBeLessThan(5.001e-5);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
  expect(JSON.parse(formatResultsJson([0.712_345, 0.725_04]))).toEqual([0.7123, 0.725]);
});

test("terminal escape sequences and bidirectional controls in a site name are escaped", async () => {
  const outputDirectory = createTempDirectory();
  const warnings = [{ kind: "drift", site: "East\u202e", text: "" }];
  await writeReportFiles(outputDirectory, createReport("\u001b[2JEast\u202etseW"), { kind: "study", warnings });
  for (const path of ["report.html", "results.json", "figures/table-01.svg"]) {
    const content = readFileSync(join(outputDirectory, path), "utf8");
    expect(content).toContain("East\\u202e");
    expect(content).not.toMatch(/\p{Bidi_Control}|\[2J(?<!\\u001b\[2J)/u);
  }
});

test("the PDF has no blank last page, wherever its last table ends", async () => {
  const pageCounts = new Set<number>();
  for (let rowCount = 40; rowCount <= 56; rowCount++) {
    const rows = Array.from({ length: rowCount }, () => ["cell"]);
    const table: TableBlock = { kind: "table", caption: "Rows", header: ["Column"], rows, labelColumnCount: 1 };
    const sections = [
      { title: "Section", blocks: [createParagraph("Introduction"), createWarningBlock("Warning"), table] },
    ];
    const pdf = await renderPdf({ ...buildFrontMatter("Title", false), sections });
    const { text: pages } = await extractText(new Uint8Array(pdf));
    expect(pages.at(-1)).toContain("cell");
    pageCounts.add(pages.length);
  }
  expect([...pageCounts]).toEqual([1, 2]);
});

test("a table is exactly as wide as the page, for any text and any number of columns", async () => {
  const pageWidth = 499;
  const textArbitrary = fc.string({ unit: fc.constantFrom("W", "i", " ", "0", "医", "م"), maxLength: 60 });
  const columnsArbitrary = fc.array(fc.tuple(textArbitrary, textArbitrary), { minLength: 1, maxLength: 14 });
  await fc.assert(
    fc.property(columnsArbitrary, fc.nat(3), (columns, labelColumnCount) => {
      const table: TableBlock = {
        kind: "table",
        caption: "",
        header: columns.map(([title]) => title),
        rows: [columns.map(([, cell]) => cell)],
        labelColumnCount,
      };
      const { fontSize, columnWidths } = layOutTable(table, pageWidth, [8, 6.5]);
      const tableWidth = columnWidths.reduce((sum, width) => sum + width + 2 * CELL_PADDING * fontSize, 0);
      expect(tableWidth).toBeCloseTo(pageWidth, 6);
    }),
    { seed: 1 },
  );
});
