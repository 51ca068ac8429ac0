import { extractHtmlCellText, isHtml, unescapeHtml } from "../formats/html.ts";
import { extractRtfCellText } from "../formats/rtf.ts";
import { RecordRejectedError, toRejection } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { isBlank, stripBlobTerminator } from "./cell-values.ts";

/** The programs that truncate a cell, by the length at which they do. */
const TRUNCATING_PROGRAMS = new Map([
  [32_767, "Excel"],
  [65_535, "SQL Server Management Studio"],
]);
/** Control characters, or a long run of hex or base64, at the start of a cell. */
// oxlint-disable-next-line no-control-regex
const BINARY_CONTENT = /^([^]{0,200}?[\0-\x08\x0e-\x1a]){3}|^(0x)?[0-9a-f]{64}|^(?=\S*\d)[\w+/]{120}/i;
const BINARY_CHECK_LENGTH = 600;
/** A URL, a reference to a FHIR resource, or a document's path, with nothing around it. */
const DOCUMENT_LINK =
  /^\s*<?(([a-z][\w+.-]+:\/\/|www\.|urn:|Binary\/)\S+|(\\\\|[a-z]:\\|\/)[^\n]*\.(pdf|docx?|rtf|txt|html?|tiff?))\s*$/i;
const MAX_LINK_LENGTH = 4000;

const ESCAPED_WHITESPACE = /\\r\\n|\\[nrt]/g;
/** A Windows path, such as C:\notes or \\server\notes. */
const WINDOWS_PATH = /\b[a-z]:\\(?![nr])|\b[a-z]:\\[a-z]+\\|\\\\/i;

/** Restores the line breaks that PostgreSQL's and MySQL's text exports write as a backslash and a letter. */
function unescapeLineBreaks(cell: string): string {
  if (cell.includes("\n") || !cell.includes("\\n") || cell.split("\\n", 3).length < 3 || WINDOWS_PATH.test(cell))
    return cell;
  return cell.replaceAll(ESCAPED_WHITESPACE, (escape) => (escape === "\\t" ? "\t" : "\n"));
}

function validateNoteText(text: string, isTableCell: boolean): RecordRejectedError | undefined {
  if (isBlank(text)) return new RecordRejectedError("no text", "The note is empty.");
  if (text.length > IMPORT_LIMITS.maxNoteLength)
    return new RecordRejectedError(
      "too long",
      `The note is over the limit of ${IMPORT_LIMITS.maxNoteLength.toLocaleString("en-US")} characters.`,
    );
  if (text.length < MAX_LINK_LENGTH && DOCUMENT_LINK.test(text))
    return new RecordRejectedError(
      "no text",
      "The note is only a URL or a path, which Triptych never fetches. Ask for an export with the text in it.",
    );
  if (isTableCell && BINARY_CONTENT.test(text.slice(0, BINARY_CHECK_LENGTH)))
    return new RecordRejectedError(
      "no text",
      "The cell is not text, but a compressed or encoded blob. Ask for the notes decompressed.",
    );
  return undefined;
}

function extractPlainText(content: string, isTableCell: boolean): string | Promise<string | RecordRejectedError> {
  if (/^\s*\{\\rtf/.test(content)) return extractRtfCellText(content).catch(toRejection);
  if (!isTableCell) return content;
  const cell = unescapeHtml(unescapeLineBreaks(content));
  return isHtml(cell) ? extractHtmlCellText(cell).catch(toRejection) : cell;
}

/** Returns the plain text of a table cell or a document, or the reason to reject it. */
export async function parseNoteText(content: string, isTableCell: boolean): Promise<string | RecordRejectedError> {
  const truncatingProgram = isTableCell && TRUNCATING_PROGRAMS.get(content.length);
  if (truncatingProgram) {
    return new RecordRejectedError(
      "incomplete",
      `The note has exactly ${content.length.toLocaleString("en-US")} characters, so ${truncatingProgram} has cut it. Export it again by another way.`,
    );
  }
  const text = await extractPlainText(stripBlobTerminator(content), isTableCell);
  if (text instanceof RecordRejectedError) return text;
  // Normalized line endings give a note the same hash on every platform.
  return validateNoteText(text, isTableCell) ?? (text.includes("\r") ? text.replaceAll(/\r\n?/g, "\n") : text);
}
