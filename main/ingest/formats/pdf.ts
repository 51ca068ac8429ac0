import type { getDocumentProxy } from "unpdf";
import { RecordRejectedError } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";

type PdfPage = Awaited<ReturnType<Awaited<ReturnType<typeof getDocumentProxy>>["getPage"]>>;
/** An affine transform [a, b, c, d, e, f]; null is the identity. */
type PdfTransform = [number, number, number, number, number, number] | null;

/** A page without text is a scan if images cover more than this fraction of it. A letterhead's logo covers less. */
const MAX_LOGO_AREA_FRACTION = 0.1;

function computeAreaScale(transform: PdfTransform): number {
  if (!transform) return 1;
  const [a, b, c, d] = transform;
  return Math.abs(a * d - b * c);
}

async function computeImageAreaFraction(page: PdfPage): Promise<number> {
  const { OPS } = await (await import("unpdf")).getResolvedPDFJS();
  const { fnArray: operators, argsArray: operands } = await page.getOperatorList();
  const savedScales: number[] = [];
  let areaScale = 1;
  let imageArea = 0;
  for (const [index, operator] of operators.entries()) {
    if (operator === OPS.save || operator === OPS.paintFormXObjectBegin) savedScales.push(areaScale);
    if (operator === OPS.restore || operator === OPS.paintFormXObjectEnd) areaScale = savedScales.pop() ?? 1;
    if (operator === OPS.transform) areaScale *= computeAreaScale(operands[index] as PdfTransform);
    if (operator === OPS.paintFormXObjectBegin) areaScale *= computeAreaScale((operands[index] as [PdfTransform])[0]);
    // An image is drawn in the unit square.
    if (operator === OPS.paintImageXObject || operator === OPS.paintImageMaskXObject) imageArea += areaScale;
  }
  const { width, height } = page.getViewport({ scale: 1 });
  return imageArea / (width * height);
}

/** Returns the values of the page's text form fields, which are not part of its text. */
async function readFormValues(page: PdfPage): Promise<string[]> {
  const annotations = (await page.getAnnotations()) as { fieldType?: string; fieldValue?: string }[];
  return annotations.flatMap(({ fieldType, fieldValue }) => (fieldType === "Tx" && fieldValue) || []);
}

/** Rejects the whole document if any page is a scan, because its text would be incomplete. */
export async function extractPdfText(bytes: Buffer): Promise<string> {
  const { extractText, getDocumentProxy } = await import("unpdf");
  const pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0 });
  try {
    if (pdf.numPages > IMPORT_LIMITS.maxPdfPageCount)
      throw new RecordRejectedError("too long", `The PDF is over the limit of ${IMPORT_LIMITS.maxPdfPageCount} pages.`);
    const { text: pageTexts } = await extractText(pdf);
    const parts: string[] = [];
    for (const [index, pageText] of pageTexts.entries()) {
      const pageNumber = index + 1;
      const page = await pdf.getPage(pageNumber);
      if (!pageText.trim() && (await computeImageAreaFraction(page)) > MAX_LOGO_AREA_FRACTION) {
        throw new RecordRejectedError(
          "no text",
          `Page ${pageNumber} of the PDF is a scan, with no text in it. Run it through text recognition (OCR) first.`,
        );
      }
      parts.push(pageText, ...(await readFormValues(page)));
    }
    return parts.join("\n");
  } finally {
    await pdf.loadingTask.destroy();
  }
}
