import { RecordRejectedError } from "../import-issue.ts";
import { IMPORT_LIMITS } from "../limits.ts";
import { inferMapping } from "../mapping/infer-mapping.ts";
import { readWholeFile, type SourceFile } from "../sources/source-files.ts";
import { readFhirTables } from "./fhir.ts";
import { formatCell, type SourceTable, type TableReadOptions } from "./source-table.ts";
import { decodeBytes, readTextChunks } from "./text.ts";

interface JsonRecord {
  rowNumber: number;
  /** Undefined if the line or element is not a JSON object. */
  value: Record<string, unknown> | undefined;
}

/** A number that may have too many digits for a double. */
const LONG_NUMBER = /[:,[]\s*-?\d{16}/;

function keepNumberAsText(_key: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === "number" ? context?.source : value;
}

/** Returns undefined for invalid JSON. If `text` has a long number, such as an ID, its numbers are returned as strings. */
function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text, LONG_NUMBER.test(text) ? keepNumberAsText : undefined);
  } catch {
    return undefined;
  }
}

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

function toJsonRecord(value: unknown, rowNumber: number): JsonRecord {
  return { rowNumber, value: isObject(value) && !Array.isArray(value) ? value : undefined };
}

/** Returns the lists of rows in a parsed JSON file. */
function extractRowLists(root: unknown): unknown[][] {
  if (Array.isArray(root)) return [root];
  if (!isObject(root) || root.resourceType) return [[root]];
  const keys = Object.keys(root);
  const values = Object.values(root);
  if (inferMapping({ header: keys, file: "", rows: [] }).kind === "unused") {
    // The rows are under a key, as in {"notes": [...]}.
    const rowLists = values.filter((value): value is unknown[] => Array.isArray(value) && isObject(value[0]));
    return rowLists.length > 0 ? rowLists : [[root]];
  }
  // By default pandas saves a table by column, as in {"note_id": {"0": 101}, "text": {"0": "..."}}.
  if (!values.every(isObject) || new Set(values.map((column) => Object.keys(column).join())).size > 1) return [[root]];
  const rowLabels = Object.keys(values[0] ?? {});
  return [rowLabels.map((label) => Object.fromEntries(keys.map((key, index) => [key, values[index]?.[label]])))];
}

/** `seenKeys` accumulates the file's keys across calls, because a row can omit any of them. */
async function* convertRecords(
  file: string,
  records: JsonRecord[],
  seenKeys: Set<string>,
  options: TableReadOptions,
): AsyncGenerator<SourceTable, void> {
  if (records.some(({ value }) => value?.resourceType)) return yield* readFhirTables(file, records, options);
  for (const { value } of records) for (const key in value) seenKeys.add(key);
  const header = [...seenKeys];
  if (records[0]?.rowNumber === 1 && records.every(({ value }) => !value))
    throw new RecordRejectedError(
      "unreadable file",
      "Its rows are not JSON objects. In JSON Lines, each line must be one object and end with a line feed.",
    );
  const rejection = new RecordRejectedError("malformed row", "The line is not a JSON object.");
  const rows = records.map(({ rowNumber, value }) =>
    value ? { rowNumber, cells: header.map((key) => formatCell(value[key])) } : { rowNumber, cells: [], rejection },
  );
  if (rows.length > 0) yield { file, format: "JSON", header, rows };
}

export async function* readJsonLinesTables(
  source: SourceFile,
  options: TableReadOptions,
): AsyncGenerator<SourceTable, void> {
  const seenKeys = new Set<string>();
  let lineNumber = 0;
  const parseLines = (lines: string[]) =>
    lines.flatMap((line) => {
      lineNumber++;
      return line.trim() ? [toJsonRecord(tryParseJson(line), lineNumber)] : [];
    });

  let unfinishedLineParts: string[] = [];
  let unfinishedLineLength = 0;
  for await (const chunk of readTextChunks(source, options)) {
    const [firstPart = "", ...laterLines] = chunk.split("\n");
    unfinishedLineParts.push(firstPart);
    const lastPart = laterLines.pop();
    if (lastPart === undefined) {
      unfinishedLineLength += chunk.length;
      if (unfinishedLineLength > IMPORT_LIMITS.maxDocumentBytes)
        throw new RecordRejectedError("too long", "A line is over the limit for a document.");
      continue;
    }
    const completeLines = [unfinishedLineParts.join(""), ...laterLines];
    unfinishedLineParts = [lastPart];
    unfinishedLineLength = 0;
    yield* convertRecords(source.name, parseLines(completeLines), seenKeys, options);
  }
  yield* convertRecords(source.name, parseLines([unfinishedLineParts.join("")]), seenKeys, options);
}

/** Reads a .json file: rows, a FHIR resource or Bundle, or JSON Lines with the wrong extension. */
export async function* readJsonTables(
  source: SourceFile,
  options: TableReadOptions,
): AsyncGenerator<SourceTable, void> {
  const text = decodeBytes(await readWholeFile(source), options.encoding);
  const root = tryParseJson(text);
  if (root === undefined) {
    const firstLine = text.slice(0, text.indexOf("\n"));
    if (tryParseJson(firstLine) === undefined)
      throw new RecordRejectedError("unreadable file", "The file is not valid JSON.");
    return yield* readJsonLinesTables(source, options);
  }
  for (const rowList of extractRowLists(root)) {
    const records = rowList.map((value, index) => toJsonRecord(value, index + 1));
    yield* convertRecords(source.name, records, new Set(), options);
  }
}
