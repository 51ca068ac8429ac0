// Renders each figure and table as an SVG and a PNG file, for submission to a journal.
import { crc32 } from "node:zlib";
import { renderAsync } from "@resvg/resvg-js";
import { listCaptionedBlocks, type ReportDocument } from "../document.ts";
import { FONT_PATHS } from "./fonts.ts";
import { convertFallbackTextToPaths, renderChartSvg, renderTableSvg } from "./svg.ts";

const PNG_DPI = 300;
const CSS_DPI = 96;
const METERS_PER_INCH = 0.0254;
/** The PNG signature and the IHDR chunk. */
const PNG_HEADER_BYTES = 33;
const PHYS_UNIT_METER = 1;

export interface ReportImage {
  fileName: string;
  content: string | Buffer;
}

/** Inserts a pHYs chunk, without which a journal's checker assumes 72 dpi. */
function insertResolutionChunk(png: Buffer): Buffer {
  const pixelsPerMeter = Math.round(PNG_DPI / METERS_PER_INCH);
  // Data length (4 bytes), type (4), x and y resolution (4 each), unit (1), CRC of type and data (4).
  const chunk = Buffer.alloc(21);
  chunk.writeUInt32BE(9, 0);
  chunk.write("pHYs", 4);
  chunk.writeUInt32BE(pixelsPerMeter, 8);
  chunk.writeUInt32BE(pixelsPerMeter, 12);
  chunk.writeUInt8(PHYS_UNIT_METER, 16);
  chunk.writeUInt32BE(crc32(chunk.subarray(4, 17)), 17);
  return Buffer.concat([png.subarray(0, PNG_HEADER_BYTES), chunk, png.subarray(PNG_HEADER_BYTES)]);
}

async function rasterizeSvg(svg: string, fileName: string): Promise<ReportImage> {
  const image = await renderAsync(convertFallbackTextToPaths(svg), {
    background: "white",
    fitTo: { mode: "zoom", value: PNG_DPI / CSS_DPI },
    font: { loadSystemFonts: false, fontFiles: Object.values(FONT_PATHS.Roboto), defaultFontFamily: "Roboto" },
    logLevel: "off",
  });
  return { fileName, content: insertResolutionChunk(image.asPng()) };
}

/**
 * Yields the images one at a time, because each bitmap takes tens of megabytes. The next PNG is rasterized on another
 * thread while the caller writes the current one. Files are numbered as `finalizeReport` numbers the captions.
 */
export async function* renderImages(report: ReportDocument): AsyncGenerator<ReportImage> {
  const counts = { figure: 0, table: 0 };
  let previousPng: Promise<ReportImage> | undefined;
  for (const block of listCaptionedBlocks(report)) {
    const baseName = `${block.kind}-${String(++counts[block.kind]).padStart(2, "0")}`;
    const svg = block.kind === "figure" ? renderChartSvg(block.chart) : renderTableSvg(block);
    const png = rasterizeSvg(svg, `${baseName}.png`);
    yield { fileName: `${baseName}.svg`, content: svg };
    if (previousPng) yield await previousPng;
    previousPng = png;
  }
  if (previousPng) yield await previousPng;
}
