// Chooses the reader for a file, by its extension and content.
import { RecordRejectedError } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { countKnownColumns } from "../mapping/columns.ts";
import { inferMapping } from "../mapping/infer-mapping.ts";
import { readWholeFile, type SourceFile } from "../sources/source-files.ts";
import { type DelimitedLayout, detectDelimitedLayout, readDelimitedTables } from "./delimited.ts";
import { DOCUMENT_FORMATS, PLAIN_TEXT_FORMAT } from "./documents.ts";
import {
  getHeaderHints,
  type HeaderHints,
  isMappedHeader,
  isPlausibleHeader,
  MIN_KNOWN_COLUMN_COUNT,
} from "./header.ts";
import { readJsonLinesTables, readJsonTables } from "./json.ts";
import { readParquetTables } from "./parquet.ts";
import { isRpdrFile, readRpdrTables } from "./rpdr.ts";
import type { SourceTable, TableReadOptions } from "./source-table.ts";
import { readTextChunks } from "./text.ts";
import { readWorkbookTables } from "./workbook.ts";

type TableReader = (source: SourceFile, options: TableReadOptions) => AsyncGenerator<SourceTable>;

const METADATA_FILE_STEM = /^(read.?me|licen[cs]e|changelog|sha256sums)$/i;
/** An HL7 v2 message or batch header at the start of a line, optionally after MLLP framing bytes. */
// oxlint-disable-next-line no-control-regex
const HL7_HEADER = /^[\x0b\x1c]*(MSH|FHS|BHS)\|\^~\\&/m;
const HL7_SEARCH_LENGTH = 2000;
const HL7_REMEDIATION = "Ask for the notes and admissions as tables, FHIR or C-CDA.";
const SAMPLED_LINE_COUNT = 6;

function createDocumentTable(
  { name, noteId, patientDirectory }: SourceFile,
  format: string,
  text: string,
): SourceTable {
  return {
    file: name,
    format,
    header: ["note_id", "text"],
    rows: [{ rowNumber: null, cells: [noteId, text], patientDirectory }],
  };
}

/** Whether a file with unknown column names is a table: its header must be plausible, and every row must have the same width. */
function isUniformTable(layout: DelimitedLayout, hints: HeaderHints): boolean {
  const { header, rowNumber } = layout;
  if (header.length < 3 || (rowNumber > 1 && !hints.rowNumber) || !isPlausibleHeader(header)) return false;
  // The last row can be truncated.
  const rows = layout
    .readRowsBelow(0)
    .slice(0, -1)
    .filter((cells) => cells.join("").trim());
  return rows.length > 1 && rows.every((cells) => cells.length === header.length);
}

/** Whether a .txt file is a table, as Excel and RPDR save them. A note can also start with a row of labels, but no matching rows follow. */
function isTableFile(layout: DelimitedLayout, firstChunk: string, hints: HeaderHints): boolean {
  const { header, delimiter, dataOffset } = layout;
  if (isMappedHeader(header, hints)) return true;
  const knownColumnCount = countKnownColumns(header);
  if (knownColumnCount < MIN_KNOWN_COLUMN_COUNT) return isUniformTable(layout, hints);
  if (inferMapping({ header, file: "", rows: [] }).kind === "notes") return true;

  const lines = firstChunk
    .slice(dataOffset)
    .split(/[\r\n]+/, SAMPLED_LINE_COUNT)
    .filter(Boolean);
  // Under an unmistakable header, the lines after a quote can be within one cell.
  const checksFirstLineOnly = knownColumnCount > MIN_KNOWN_COLUMN_COUNT && lines[0]?.includes('"');
  const checkedLines = checksFirstLineOnly ? lines.slice(0, 1) : lines.slice(0, -1);
  return header.every((name) => !name.includes(":")) && checkedLines.every((line) => line.includes(delimiter));
}

/** Reads a delimited table, an RPDR export or a plain-text note. */
async function* readTextTables(source: SourceFile, options: TableReadOptions): AsyncGenerator<SourceTable> {
  const chunks = readTextChunks(source, options);
  try {
    const firstChunk = (await chunks.next()).value ?? "";
    if (HL7_HEADER.test(firstChunk.slice(0, HL7_SEARCH_LENGTH)))
      throw new RecordRejectedError(
        "unsupported file",
        `This is an HL7 v2 feed, which Triptych does not read. ${HL7_REMEDIATION}`,
      );
    const hints = getHeaderHints(source.name, options);
    const layout = detectDelimitedLayout(firstChunk, hints);
    if (source.extension === ".txt" && !(layout && isTableFile(layout, firstChunk, hints))) {
      let text = firstChunk;
      for await (const chunk of chunks) {
        text += chunk;
        // This much is enough for the note to be rejected.
        if (text.length > IMPORT_LIMITS.maxNoteLength) break;
      }
      yield createDocumentTable(source, PLAIN_TEXT_FORMAT.name, text);
      return;
    }
    if (!layout) throw new RecordRejectedError("unreadable file", "The file is empty.");
    const readRows = isRpdrFile(layout, firstChunk) ? readRpdrTables : readDelimitedTables;
    yield* readRows(source.name, layout, firstChunk, chunks);
  } finally {
    await chunks.return();
  }
}

/** Loads the XML parser on first use. */
async function* readXmlTables(source: SourceFile, options: TableReadOptions): AsyncGenerator<SourceTable> {
  const { readCcdaTables } = await import("./ccda.ts");
  yield* readCcdaTables(source, options);
}

const TABLE_READERS: Record<string, TableReader> = {
  ".csv": readTextTables,
  ".tsv": readTextTables,
  ".psv": readTextTables,
  ".txt": readTextTables,
  ".xlsx": readWorkbookTables,
  ".parquet": readParquetTables,
  ".json": readJsonTables,
  ".jsonl": readJsonLinesTables,
  ".ndjson": readJsonLinesTables,
  ".xml": readXmlTables,
};

const UNSUPPORTED_EXTENSION_REMEDIATIONS: Record<string, string> = {
  ".doc": "Save it as .docx.",
  ".hl7": `It is an HL7 v2 feed. ${HL7_REMEDIATION}`,
  ".odt": "Save it as .docx.",
  ".xls": "Save it as .xlsx.",
  ".xlsm": "Save it as .xlsx.",
  ".rpt": "Save the results as CSV, with their column names.",
};

/** Yields the file's tables in chunks. Throws a RecordRejectedError if the file is unsupported or unreadable. */
export async function* readTables(source: SourceFile, options: TableReadOptions): AsyncGenerator<SourceTable> {
  const { stem, extension } = source;
  if (METADATA_FILE_STEM.test(stem))
    throw new RecordRejectedError(
      "unsupported file",
      "By its name, this file describes the extract and is not a note.",
    );
  const tableReader = TABLE_READERS[extension];
  const documentFormat = DOCUMENT_FORMATS[extension];
  if (tableReader) {
    yield* tableReader(source, options);
  } else if (documentFormat) {
    const text = await documentFormat.extractText(await readWholeFile(source), options.encoding);
    yield createDocumentTable(source, documentFormat.name, text);
  } else {
    const supportedExtensions = Object.keys({ ...TABLE_READERS, ...DOCUMENT_FORMATS });
    const remediation =
      UNSUPPORTED_EXTENSION_REMEDIATIONS[extension] ??
      `It reads ${supportedExtensions.join(" ")}, also in .gz or .zip.`;
    throw new RecordRejectedError("unsupported file", `Triptych does not read this kind of file. ${remediation}`);
  }
}
