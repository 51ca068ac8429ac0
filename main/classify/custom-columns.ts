// Screens the user's custom columns: a model must not read race, or anything that was unknown at discharge.
import { computeAuroc } from "../statistics/ranking.ts";

type ColumnValue = number | string | undefined;

const POST_DISCHARGE_NAME =
  /\b(next|future|subsequent|post|after|death|died|deceased|dod|label|outcome|target|lifetime|attended)\b/;
const READMISSION_NAME = /re ?admi|readm|rehosp|\breturn|follow ?up/;
/** Overrides `READMISSION_NAME`: a readmission risk score, or a count of earlier readmissions, is known at discharge. */
const KNOWN_AT_DISCHARGE_NAME =
  /score|risk|prob|pred|index|lace|prior|prev|past|before|history|\bhx\b|plan|booked|sched/;
const RACE_NAME = /\brace\b|racial|ethnic/;
const RACE_VALUE = /^(white|black|asian|hispanic|latin|african|caucasian)/i;
const DATE_VALUE = /^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b/;

/** No readmission score in clinical use comes near this. */
const LEAKAGE_AUROC = 0.85;
const MAX_BIN_COUNT = 10;
const MIN_BIN_SIZE = 20;
const MIN_NUMERIC_FRACTION = 0.9;

/** Whether the column is continuous, and not binary or categorical. The few strings of such a column count as missing. */
export function isNumericColumn(values: ColumnValue[]): boolean {
  const presentValues = values.filter((value) => value !== undefined);
  const numbers = presentValues.filter((value) => typeof value === "number");
  return numbers.length >= MIN_NUMERIC_FRACTION * presentValues.length && new Set(numbers).size > 2;
}

/** Groups the row indices by value, or by quantile bin in a numeric column. Missing values form a group; rare groups are pooled. */
function binRows(values: ColumnValue[]): number[][] {
  const sortedNumbers = isNumericColumn(values)
    ? values.filter((value) => typeof value === "number").sort((a, b) => a - b)
    : [];
  const binCount = Math.min(MAX_BIN_COUNT, Math.ceil(sortedNumbers.length / MIN_BIN_SIZE));
  const upperEdges = Array.from(
    { length: binCount },
    (_, bin) => sortedNumbers[Math.ceil(((bin + 1) * sortedNumbers.length) / binCount) - 1]!,
  );
  const groups = Map.groupBy(values.keys(), (row) => {
    const value = values[row];
    return binCount > 0 && typeof value === "number" ? upperEdges.find((edge) => value <= edge) : value;
  });
  const { frequent = [], rare = [] } = Object.groupBy(groups.values(), ({ length }) =>
    length >= MIN_BIN_SIZE / 2 ? "frequent" : "rare",
  );
  return [...frequent, rare.flat()];
}

function hasLabelLeakage(values: ColumnValue[], labels: number[]): boolean {
  const baseRate = labels.filter(Boolean).length / labels.length;
  const targetEncoding = new Float64Array(labels.length);
  for (const rows of binRows(values)) {
    const rate = rows.filter((row) => labels[row]).length / rows.length;
    // A bin of almost one class leaks the label if it is too large to arise by chance.
    if (rate >= 0.95 && rows.length * -Math.log(baseRate) > MIN_BIN_SIZE) return true;
    if (rate === 0 && rows.length * baseRate > 1.5 * MIN_BIN_SIZE) return true;
    for (const row of rows) targetEncoding[row] = rate;
  }
  return (computeAuroc(targetEncoding, labels) ?? 0) > LEAKAGE_AUROC;
}

/** Returns why `column` must not enter a model, or undefined if it may. `values` and `labels` are those of train and dev. */
export function findExclusionReason(column: string, values: ColumnValue[], labels: number[]): string | undefined {
  const name = column
    .replaceAll(/([a-z])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .replaceAll(/[^a-z]+/g, " ");
  const strings = values.filter((value) => typeof value === "string");
  const matchesMostStrings = (pattern: RegExp) =>
    strings.filter((value) => pattern.test(value)).length > strings.length / 2;
  if (RACE_NAME.test(name) || matchesMostStrings(RACE_VALUE)) return "it holds race or ethnicity, which no model reads";
  if (matchesMostStrings(DATE_VALUE)) return "it holds dates";
  if (POST_DISCHARGE_NAME.test(name) || (READMISSION_NAME.test(name) && !KNOWN_AT_DISCHARGE_NAME.test(name)))
    return "its name indicates data from after discharge";
  if (hasLabelLeakage(values, labels))
    return "it almost determines the label, so it cannot have been known at discharge";
  return undefined;
}
