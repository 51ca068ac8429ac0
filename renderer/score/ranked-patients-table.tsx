import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { formatRowFlags } from "../../main/deployment/scoring/batch-row.ts";
import { formatPercent } from "../../main/lib/format.ts";
import { formatSiteTitle } from "../../main/report/titles.ts";
import { DataTable } from "../components/data-table.tsx";
import type { ApiOutput } from "../engine/engine.tsx";
import { ContactSelect } from "./contact-select.tsx";
import { RiskExplanationDialog } from "./risk-explanation.tsx";
import "./ranked-patients-table.css";

export type DisplayedList = ApiOutput<Api["lists"]["get"]>;
type DisplayedRow = DisplayedList["rows"][number];

function PatientDetails({ list, row }: { list: DisplayedList; row: DisplayedRow }) {
  return (
    <>
      {list.sites.length > 1 && <small>{formatSiteTitle(row.site)}</small>}
      {list.batch.passThroughColumns
        .filter((name) => row.passThrough[name])
        .map((name) => (
          <small key={name}>
            {name}: <span className="pass-through-value">{row.passThrough[name]}</span>
          </small>
        ))}
    </>
  );
}

function RiskFactors({ row }: { row: DisplayedRow }) {
  return (
    <>
      {row.reasons.map((reason) => (
        <p key={reason}>{reason}</p>
      ))}
      {row.reasons.length === 0 && <p className="muted">None identified</p>}
      {formatRowFlags(row).map((flag) => (
        <span key={flag} className="badge">
          {flag}
        </span>
      ))}
    </>
  );
}

export function RankedPatientsTable({ list }: { list: DisplayedList }) {
  const [selectedPosition, setSelectedPosition] = useState<number>();
  const selectedRow = list.rows.find(({ position }) => position === selectedPosition);
  if (list.rows.length === 0) return <p className="muted">None of these discharges is ranked.</p>;
  const { number } = list.batch;
  return (
    <div className="follow-up">
      <DataTable
        hideCaption
        caption="Patients, highest risk first"
        header={["Rank", "Patient", "Risk", "Discharged", "Window ends", "Top risk factors and flags", "Contacted"]}
        rows={list.rows.map((row) => [
          row.rank,
          <>
            <button type="button" className="link" onClick={() => setSelectedPosition(row.position)}>
              {row.patient_id}
            </button>
            <PatientDetails list={list} row={row} />
          </>,
          <strong key="risk">{formatPercent(row.risk, 0)}</strong>,
          row.discharged ?? "Unknown",
          row.window_ends ?? "–",
          <RiskFactors key="factors" row={row} />,
          <ContactSelect key={`${number} ${row.position}`} listNumber={number} row={row} />,
        ])}
        note="The risk factors are the inputs that the model weights most for each patient. They are not causes, and no clinician has reviewed them."
      />
      {selectedRow && (
        <RiskExplanationDialog batchNumber={number} row={selectedRow} onClose={() => setSelectedPosition(undefined)} />
      )}
    </div>
  );
}
