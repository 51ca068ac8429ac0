// The formats in which one file is one note. Each parser library is loaded when its first file is read.
import { RecordRejectedError } from "../import-issue.ts";
import { openOfficeFile } from "../sources/archives.ts";
import { convertHtmlToText } from "./html.ts";
import { extractPdfText } from "./pdf.ts";
import { extractRtfText } from "./rtf.ts";
import { decodeBytes, decodeMarkup } from "./text.ts";

interface DocumentFormat {
  /** The name that the user sees. */
  name: string;
  mediaTypePattern: RegExp;
  extractText(bytes: Buffer, encoding?: string): string | Promise<string>;
}

async function extractDocxText(bytes: Buffer): Promise<string> {
  await openOfficeFile(bytes);
  const { default: mammoth } = await import("mammoth");
  const convertImage = mammoth.images.imgElement(() => Promise.resolve({ src: "" }));
  // The library's plain-text output joins table cells and lines without a separator, so the text is taken from its HTML.
  const { value: html } = await mammoth.convertToHtml({ buffer: bytes }, { convertImage });
  return convertHtmlToText(html);
}

export const PLAIN_TEXT_FORMAT: DocumentFormat = {
  name: "Text",
  mediaTypePattern: /^text\/(plain|markdown)/,
  extractText: decodeBytes,
};
const HTML_FORMAT: DocumentFormat = {
  name: "HTML",
  mediaTypePattern: /html/,
  extractText: (bytes, encoding) => convertHtmlToText(decodeMarkup(bytes, encoding)),
};

/** By extension. ".txt" is absent, because such a file can also be a table. */
export const DOCUMENT_FORMATS: Record<string, DocumentFormat> = {
  ".md": PLAIN_TEXT_FORMAT,
  ".html": HTML_FORMAT,
  ".htm": HTML_FORMAT,
  ".rtf": { name: "RTF", mediaTypePattern: /rtf/, extractText: extractRtfText },
  ".docx": { name: "Word", mediaTypePattern: /wordprocessingml/, extractText: extractDocxText },
  ".pdf": { name: "PDF", mediaTypePattern: /pdf/, extractText: extractPdfText },
};

export function findDocumentFormat(mediaType = "text/plain"): DocumentFormat | undefined {
  return Object.values(DOCUMENT_FORMATS).find(({ mediaTypePattern }) => mediaTypePattern.test(mediaType.toLowerCase()));
}

/** Returns the text of a document that is embedded in FHIR or C-CDA. */
export async function extractAttachmentText(base64: string, mediaType?: string): Promise<string> {
  const format = findDocumentFormat(mediaType);
  if (!format) throw new RecordRejectedError("no text", "The attachment is not text, HTML, RTF, Word or PDF.");
  const charset = mediaType?.match(/charset="?([\w-]+)/i)?.[1];
  return format.extractText(Buffer.from(base64, "base64"), charset);
}
