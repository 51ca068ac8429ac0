/** Input limits. Each is far above real use, so exceeding one indicates a damaged or wrong file. */
export const IMPORT_LIMITS = {
  /** In characters. A long discharge note has 50,000. */
  maxNoteLength: 2_000_000,
  /** For a file that is read into memory. Delimited text, JSON Lines and Parquet are streamed, and have no limit. */
  maxDocumentBytes: 200_000_000,
  /** The uncompressed size of an XLSX or DOCX file. */
  maxOfficeFileBytes: 1_000_000_000,
  /** Each sheet counts up to its last non-empty row and column. */
  maxWorkbookCellCount: 30_000_000,
  /** Notes compress by a factor of about 5. */
  maxCompressionRatio: 400,
  /** An archive that expands to at most this size is exempt from `maxCompressionRatio`. */
  smallArchiveBytes: 50_000_000,
  maxArchiveDepth: 2,
  /** A C-CDA document is about 20 levels deep. */
  maxXmlDepth: 200,
  maxPdfPageCount: 1000,
};
