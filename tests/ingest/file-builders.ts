import { buffer } from "node:stream/consumers";
import { ZipFile } from "yazl";

export function buildZip(files: Record<string, string | Buffer>): Promise<Buffer> {
  const zip = new ZipFile();
  for (const [name, content] of Object.entries(files)) zip.addBuffer(Buffer.from(content), name);
  zip.end();
  return buffer(zip.outputStream);
}

/** Builds a PDF from page content streams, with a form field on page 1. The parser rebuilds the missing cross-reference table. */
export const buildPdf = (...pages: string[]) => `%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count ${pages.length}/Kids[${pages.map((_, page) => `1${page} 0 R`).join(" ")}]/MediaBox[0 0 600 800]
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>/XObject<</Scan 3 0 R>>>>>> endobj
3 0 obj <</Subtype/Image/Width 1/Height 1/BitsPerComponent 8/ColorSpace/DeviceGray/Length 1>> stream\nx\nendstream endobj
4 0 obj <</Subtype/Widget/FT/Tx/T(plan)/V(Rest.)/Rect[0 0 99 20]>> endobj
${pages
  .map(
    (
      content,
      page,
    ) => `1${page} 0 obj <</Type/Page/Parent 2 0 R/Contents 2${page} 0 R/Annots[${page === 0 ? "4 0 R" : ""}]>> endobj
2${page} 0 obj <</Length ${content.length}>> stream\n${content}\nendstream endobj`,
  )
  .join("\n")}
trailer <</Root 1 0 R>>`;
export const TEXT_PAGE = "BT /F 12 Tf 50 700 Td (Plan:) Tj ET";
