// A scoring batch as the list that a care team works from: one row for each patient, highest risk first.
import { mean } from "simple-statistics";
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import { getOutcomeDefinition } from "../../cohort/outcome.ts";
import type { CohortRules } from "../../cohort/rules.ts";
import { createContactLookup } from "../../deployment/contacts/contact-repository.ts";
import type { Contact } from "../../deployment/contacts/contact.ts";
import { listRegistryEntries, readFrozenModel } from "../../deployment/registry/frozen-model-repository.ts";
import {
  getBatch,
  listBatches,
  listRankedRows,
  listUnrankedRows,
  type Positioned,
  type ScoringBatch,
  unfrozenBatchInputs,
} from "../../deployment/scoring/batch-repository.ts";
import type { RankedRow, UnrankedRow } from "../../deployment/scoring/batch-row.ts";
import { selectPatientRows, selectUnrankedRows } from "../../deployment/scoring/list-selection.ts";
import type { ListFilter } from "../../deployment/scoring/options.ts";
import { formatEpochDay, formatLocalDate, toEpochDay } from "../../lib/calendar.ts";
import { formatCount, formatPercent } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { formatSiteTitle } from "../titles.ts";

export const RESEARCH_ONLY_NOTICE =
  "For research only. Triptych is not a medical device, and a patient who is not on this list may still need follow-up.";

export interface FollowUpListRow extends Positioned<RankedRow> {
  /** Starts at 1. */
  rank: number;
  /** The last day of the readmission window, or null if the discharge date is unknown. */
  window_ends: string | null;
  contact: Contact | null;
}

export interface FollowUpList {
  batch: ScoringBatch;
  /** The local date of scoring. */
  date: string;
  title: string;
  description: string;
  notices: string[];
  /** The sites of all the batch's ranked rows, regardless of the filter. */
  sites: string[];
  rows: FollowUpListRow[];
  unranked: Positioned<UnrankedRow>[];
}

/** `rows` must be in descending order of risk. */
export function buildListRows(
  db: Database,
  rows: Positioned<RankedRow>[],
  { number, windowDays }: ScoringBatch,
): FollowUpListRow[] {
  const findContact = createContactLookup(db);
  return rows.map((row, index) => ({
    ...row,
    rank: index + 1,
    window_ends: row.discharged && formatEpochDay(toEpochDay(row.discharged) + windowDays),
    contact: findContact(row, number) ?? null,
  }));
}

function describeDateRange({ from, to }: ListFilter): string | undefined {
  if (from && to) return `discharged from ${from} to ${to}`;
  if (from) return `discharged since ${from}`;
  return to && `discharged up to ${to}`;
}

/** `patientRows` are the rows that match `filter`, of which the first `listedCount` are on the list. */
function describeScope(filter: ListFilter, patientRows: RankedRow[], listedCount: number): string {
  const sitePhrase = filter.site && `at ${formatSiteTitle(filter.site)}`;
  const population = [formatCount(patientRows.length, "patient"), describeDateRange(filter), sitePhrase]
    .filter(Boolean)
    .join(" ");
  if (listedCount === patientRows.length) return population;
  const selection = listedCount === 1 ? "highest risk" : `${listedCount} highest risks`;
  const meanRisk = mean(patientRows.map(({ risk }) => risk));
  return `The ${selection} among ${population}, whose mean risk is ${formatPercent(meanRisk, 0)}`;
}

/** Returns undefined if the batch's model has been deleted, or was not frozen and may since have been replaced. */
function findModelRules(db: Database, { number, modelUuid }: ScoringBatch): CohortRules | undefined {
  if (modelUuid === null) {
    const isCurrent = listBatches(db)[0]?.number === number && unfrozenBatchInputs.getStatus(db) === "current";
    return isCurrent ? cohortOverviewSetting.read(db)?.rules : undefined;
  }
  const entry = listRegistryEntries(db).find(({ uuid }) => uuid === modelUuid);
  return entry && readFrozenModel(db, entry).cohortRules;
}

export function buildFollowUpList(db: Database, batchNumber: number, filter: ListFilter): FollowUpList {
  const batch = getBatch(db, batchNumber);
  const rankedRows = listRankedRows(db, batchNumber);
  const patientRows = selectPatientRows(rankedRows, filter);
  const rows = buildListRows(db, patientRows.slice(0, filter.top), batch);
  const date = formatLocalDate(new Date(batch.scoredAt));
  const modelName = batch.modelName ?? "the study's selected model, which is not frozen";
  const rules = findModelRules(db, batch);
  const eventTitle = rules ? getOutcomeDefinition(rules).eventTitle : "the model's outcome";
  return {
    batch,
    date,
    title: `Follow-up list ${batchNumber}`,
    description:
      `${describeScope(filter, patientRows, rows.length)}. ` +
      `Risk of ${eventTitle} within ${batch.windowDays} days, scored on ${date} by ${modelName}.`,
    notices: [RESEARCH_ONLY_NOTICE, ...batch.notices],
    sites: [...new Set(rankedRows.map(({ site }) => site))].sort(),
    rows,
    unranked: selectUnrankedRows(listUnrankedRows(db, batchNumber), filter),
  };
}
