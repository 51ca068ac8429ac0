import { isUtf8 } from "node:buffer";
import { unescape } from "node:querystring";
import { RecordRejectedError } from "../import-issue.ts";
import { countKnownColumns } from "../mapping/columns.ts";
import { readWholeFile, type SourceFile } from "../sources/source-files.ts";
import { formatCell, type SourceTable, type TableReadOptions } from "./source-table.ts";

/** A lone surrogate, which no valid UTF-8 decodes to. The library's own decoder would silently insert replacement characters. */
const INVALID_UTF8_MARKER = "\uD800";
const utf8Decoder = new TextDecoder();
const parsers = {
  stringFromBytes: (bytes: Uint8Array) => bytes && (isUtf8(bytes) ? utf8Decoder.decode(bytes) : INVALID_UTF8_MARKER),
};

/** Returns the partition columns, which Spark, Hive and pandas store only in directory names, as in site=A/part.parquet. */
function parsePartitions(path: string): Map<string, string> {
  const partitions = new Map<string, string>();
  for (const [, column = "", value = ""] of path.matchAll(/([^/=]+)=([^/]*)\//g))
    partitions.set(unescape(column), value === "__HIVE_DEFAULT_PARTITION__" ? "" : unescape(value));
  return partitions;
}

function formatParquetCell(value: unknown, column: string, isDeclaredText: boolean): string {
  const cell = formatCell(value);
  if (cell.isWellFormed()) return cell;
  // A binary column that is not imported, such as a row hash.
  if (!isDeclaredText && countKnownColumns([column]) === 0) return "";
  throw new RecordRejectedError(
    "unreadable file",
    `Column \`${column}\` holds text that is not UTF-8. Export it as UTF-8.`,
  );
}

/** Yields one chunk for each row group. */
export async function* readParquetTables(
  source: SourceFile,
  { onRead }: TableReadOptions,
): AsyncGenerator<SourceTable> {
  const parquet = await import("hyparquet");
  const { compressors } = await import("hyparquet-compressors");
  const file = source.path
    ? await parquet.asyncBufferFromFile(source.path)
    : new Uint8Array(await readWholeFile(source)).buffer;
  const metadata = await parquet.parquetMetadataAsync(file);
  const columns = parquet.parquetSchema(metadata).children.map(({ element }) => element);
  const partitions = parsePartitions(source.name);
  for (const { name } of columns) partitions.delete(name);
  const header = [...columns.map(({ name }) => name), ...partitions.keys()];

  let rowStart = 0;
  for (const rowGroup of metadata.row_groups) {
    const rowEnd = rowStart + Number(rowGroup.num_rows);
    const records = await parquet.parquetReadObjects({ file, metadata, compressors, parsers, rowStart, rowEnd });
    const rows = records.map((record, index) => {
      const cells = columns.map(({ name, converted_type }) =>
        formatParquetCell(record[name], name, converted_type === "UTF8"),
      );
      return { rowNumber: rowStart + index + 1, cells: [...cells, ...partitions.values()] };
    });
    onRead?.((source.sizeBytes * rows.length) / Number(metadata.num_rows));
    yield { file: source.name, format: "Parquet", header, rows, isOnlyTable: true };
    rowStart = rowEnd;
  }
}
