import type { ReactNode } from "react";

interface DataTableProps {
  caption: string;
  /** Leaves the caption to screen readers, for a table whose card has the same title. */
  hideCaption?: boolean;
  header: ReactNode[];
  rows: ReactNode[][];
  /** The number of leading text columns; the others are numeric and right-aligned. By default, all columns are text. */
  labelColumnCount?: number;
  highlightedRowIndex?: number;
  /** A footnote. */
  note?: string;
}

export function DataTable({
  caption,
  hideCaption,
  header,
  rows,
  labelColumnCount = header.length,
  highlightedRowIndex,
  note,
}: DataTableProps) {
  const getCellClass = (columnIndex: number) => (columnIndex < labelColumnCount ? undefined : "numeric");
  return (
    <div>
      <div className="table-container" role="group" aria-label={caption} tabIndex={0}>
        <table>
          <caption className={hideCaption ? "visually-hidden" : undefined}>{caption}</caption>
          <thead>
            <tr>
              {header.map((heading, columnIndex) => (
                <th
                  key={columnIndex}
                  scope="col"
                  className={getCellClass(columnIndex)}
                  style={{ whiteSpace: "pre-line" }}
                >
                  {heading}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row, rowIndex) => (
              <tr key={rowIndex} className={rowIndex === highlightedRowIndex ? "highlighted" : undefined}>
                {row.map((cell, columnIndex) => (
                  <td key={columnIndex} className={getCellClass(columnIndex)}>
                    {cell}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {note && <small>{note}</small>}
    </div>
  );
}
