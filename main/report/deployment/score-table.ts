// A scoring batch as the table that `score` prints. Users' scripts depend on the columns' names and order.
import { CONTACT_STATUS_TITLES } from "../../deployment/contacts/contact.ts";
import {
  createExplanationReader,
  getBatch,
  listBatches,
  listRankedRows,
  listUnrankedRows,
} from "../../deployment/scoring/batch-repository.ts";
import {
  type BatchRowIdentity,
  formatRowFlags,
  formatUnrankedReason,
  type RiskExplanation,
  type UnrankedRow,
} from "../../deployment/scoring/batch-row.ts";
import type { ListFilter } from "../../deployment/scoring/options.ts";
import type { Database } from "../../storage/study.ts";
import { buildFollowUpList, buildListRows, type FollowUpListRow } from "./follow-up-list.ts";
import { assignPassThroughHeaders } from "./list-columns.ts";

type ScoreCells = Record<string, string | number | null>;

export interface ScoreTable {
  columns: string[];
  /** Each row has a key for every column. */
  rows: IteratorObject<ScoreCells>;
}

const LEADING_COLUMNS = ["note_id", "patient_id", "risk", "site", "model", "input", "probability", "provisional"];
const SENTENCE_COLUMNS = ["sentence_1", "effect_1", "sentence_2", "effect_2", "sentence_3", "effect_3"];
const TRAILING_COLUMNS = [
  "rank",
  "encounter_id",
  "discharged",
  "frozen",
  "excluded",
  "window_ends",
  "marks",
  "reasons",
  "baseline_risk",
  "contributions",
  "contacted",
  "contacted_on",
];

function listColumns(aspects: string[]): string[] {
  return [
    ...LEADING_COLUMNS,
    ...aspects.map((aspect) => `risk_${aspect}`),
    ...aspects.map((aspect) => `summary_${aspect}`),
    ...SENTENCE_COLUMNS,
    ...TRAILING_COLUMNS,
  ];
}

function toIdentityCells({ note_id, patient_id, encounter_id, site, discharged }: BatchRowIdentity): ScoreCells {
  return { note_id, patient_id, encounter_id, site, discharged };
}

function toRankedCells(row: FollowUpListRow, { aspects, sentences, breakdown }: RiskExplanation): ScoreCells {
  const cells: ScoreCells = {
    ...toIdentityCells(row),
    risk: row.risk,
    model: row.model,
    input: row.input,
    probability: row.probability,
    provisional: Number(row.provisional),
    rank: row.rank,
    window_ends: row.window_ends,
    marks: formatRowFlags(row).join("; ") || null,
    reasons: row.reasons.join("; ") || null,
    baseline_risk: breakdown?.baselineRisk ?? null,
    contributions: breakdown ? JSON.stringify(breakdown.contributions) : null,
    contacted: row.contact && CONTACT_STATUS_TITLES[row.contact.status],
    contacted_on: row.contact?.date ?? null,
  };
  for (const { aspect, risk, summary } of aspects) {
    cells[`risk_${aspect}`] = risk;
    cells[`summary_${aspect}`] = summary;
  }
  for (const [index, { text, effect }] of sentences.entries()) {
    cells[`sentence_${index + 1}`] = text;
    cells[`effect_${index + 1}`] = effect;
  }
  return cells;
}

function toUnrankedCells(row: UnrankedRow): ScoreCells {
  return { ...toIdentityCells(row), excluded: row.excluded, reasons: formatUnrankedReason(row) };
}

/** Returns every row of the batch, which defaults to the latest. With a `filter`, it returns only that follow-up list. */
export function buildScoreTable(
  db: Database,
  batchNumber = listBatches(db)[0]?.number,
  filter?: ListFilter,
): ScoreTable {
  if (batchNumber === undefined) return { columns: listColumns([]), rows: [].values() };
  const batch = getBatch(db, batchNumber);
  const builtInColumns = listColumns(batch.aspects);
  const passThroughHeaders = assignPassThroughHeaders(batch.passThroughColumns, builtInColumns);
  const columns = [...builtInColumns, ...passThroughHeaders.map(([, header]) => header)];
  const readExplanation = createExplanationReader(db, batchNumber);
  const rankedRows = filter
    ? buildFollowUpList(db, batchNumber, filter).rows
    : buildListRows(db, listRankedRows(db, batchNumber), batch);
  const unrankedRows = filter ? [] : listUnrankedRows(db, batchNumber);

  function completeRow(rowCells: ScoreCells, passThrough: Record<string, string> = {}): ScoreCells {
    const cells: ScoreCells = { ...rowCells, frozen: batch.modelName };
    for (const [name, header] of passThroughHeaders) cells[header] = passThrough[name] ?? null;
    return Object.fromEntries(columns.map((column) => [column, cells[column] ?? null]));
  }
  // Explanations are large, so each is read only when its row is consumed.
  function* generateRows() {
    for (const row of rankedRows) yield completeRow(toRankedCells(row, readExplanation(row.position)), row.passThrough);
    for (const row of unrankedRows) yield completeRow(toUnrankedCells(row));
  }
  return { columns, rows: generateRows() };
}
