import type { ReactNode } from "react";
import { getDisplayRows, type ReportBlock } from "../../main/report/document.ts";
import { Alert } from "./alert.tsx";
import { ChartFigure } from "./chart.tsx";
import { DataTable } from "./data-table.tsx";

function BlockView({ block }: { block: ReportBlock }): ReactNode {
  switch (block.kind) {
    case "paragraph":
      return <p>{block.text}</p>;
    case "heading":
      return <h3>{block.text}</h3>;
    case "warning":
      return <Alert severity="warning">{block.text}</Alert>;
    case "list":
      return (
        <ul>
          {block.items.map((item) => (
            <li key={item}>{item}</li>
          ))}
        </ul>
      );
    case "table":
      return <DataTable {...block} rows={getDisplayRows(block)} />;
    case "figure":
      return <ChartFigure {...block} />;
  }
}

export function ReportBlocks({ blocks }: { blocks: ReportBlock[] }) {
  return (
    <div className="blocks">
      {blocks.map((block, index) => (
        <BlockView key={index} block={block} />
      ))}
    </div>
  );
}
