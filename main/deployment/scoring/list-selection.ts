// Selects the rows of a batch that are on a follow-up list.
import type { BatchRowIdentity, RankedRow, UnrankedRow } from "./batch-row.ts";
import type { ListFilter } from "./options.ts";

function isInDateRange({ referenceDate }: BatchRowIdentity, { from, to }: ListFilter): boolean {
  if (referenceDate === null) return !from && !to;
  return (!from || referenceDate >= from) && (!to || referenceDate <= to);
}

/**
 * Returns one row for each patient who matches the dates and the site of `filter`, in the order of `rows`. `top` is not applied.
 * The row is the patient's latest discharge, which supersedes the follow-up of earlier ones.
 */
export function selectPatientRows<Row extends RankedRow>(rows: Row[], filter: ListFilter): Row[] {
  const matchingRows = rows.filter((row) => isInDateRange(row, filter) && (!filter.site || row.site === filter.site));
  const latestRowByPatient = new Map<string, Row>();
  for (const row of matchingRows) {
    const latestRow = latestRowByPatient.get(row.patient_id);
    if (!latestRow || (row.referenceDate ?? "") > (latestRow.referenceDate ?? ""))
      latestRowByPatient.set(row.patient_id, row);
  }
  return matchingRows.filter((row) => latestRowByPatient.get(row.patient_id) === row);
}

/** A row with no date or no site passes that filter, because it could belong to any list. */
export function selectUnrankedRows<Row extends UnrankedRow>(rows: Row[], filter: ListFilter): Row[] {
  return rows
    .filter((row) => row.referenceDate === null || isInDateRange(row, filter))
    .filter((row) => row.site === null || !filter.site || row.site === filter.site);
}
