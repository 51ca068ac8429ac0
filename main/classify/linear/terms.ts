// Encodes coded fields as the standardized columns (terms) of a linear model.
import { mean, quantileSorted, standardDeviation } from "simple-statistics";
import {
  CODED_FIELD_DEFINITIONS,
  type CodedFieldKind,
  type CodedFields,
  CUSTOM_FIELD_PREFIX,
  getFieldTitle,
} from "../../cohort/coded-fields.ts";
import { findExclusionReason, isNumericColumn } from "../custom-columns.ts";
import { countPatients, type Example } from "../dataset.ts";
import type { ExcludedColumn, FieldOddsRatio } from "../explanation.ts";
import { addScaled, type CoefficientVector } from "./vectors.ts";

/** How one column's raw value is derived from a coded field. */
interface TermEncoding {
  field: string;
  kind: "count" | "number" | "flag" | "category";
  /** For a category: the level that this one-hot column indicates. */
  level?: string;
  /** For a category: all known levels, in order of decreasing frequency. The first is the reference level. */
  levels?: string[];
  /** For a number: the bounds to which it is clipped, so that one outlier cannot determine a risk. */
  range?: [number, number];
}

/** A missing value, or an unknown level such as a new site, is imputed with `mean`. */
export interface ModelTerm extends TermEncoding {
  mean: number;
  scale: number;
}

type CodedExample = Pick<Example, "patient_id" | "label" | "fields">;

/** Fewer patients are uninformative, and a term's name and odds ratio appear in the shareable report. */
const MIN_PATIENT_COUNT = 11;
const MAX_LEVEL_COUNT = 50;
/** The standard deviation of a balanced indicator. Scaling a rare one to unit variance would exempt it from the penalty. */
const INDICATOR_SCALE = 0.5;
const CLIP_QUANTILES = { lower: 0.005, upper: 0.995 };

/** Returns undefined for a missing value or an unknown level. */
function encodeValue(
  { field, kind, level, levels = [], range }: TermEncoding,
  fields: CodedFields,
): number | undefined {
  const value = fields[field];
  if (kind === "category") return levels.includes(String(value)) ? Number(String(value) === level) : undefined;
  if (typeof value !== "number") return undefined;
  if (kind === "count") return Math.log1p(value);
  return range ? Math.min(range[1], Math.max(range[0], value)) : value;
}

function fitScaler(encoding: TermEncoding, examples: CodedExample[]): ModelTerm {
  const values = examples.flatMap(({ fields }) => encodeValue(encoding, fields) ?? []);
  const isIndicator = encoding.kind === "flag" || encoding.kind === "category";
  return { ...encoding, mean: mean(values), scale: isIndicator ? INDICATOR_SCALE : standardDeviation(values) || 1 };
}

function hasEnoughPatients(examples: CodedExample[]): boolean {
  return countPatients(examples) >= MIN_PATIENT_COUNT;
}

/** Returns the field's encodings that `examples` can support. Every example must have a value for the field. */
function chooseEncodings(field: string, kind: CodedFieldKind, examples: CodedExample[]): TermEncoding[] {
  const groups = Array.from(
    Map.groupBy(examples, ({ fields }) => String(fields[field])),
    ([level, members]) => ({ level, members }),
  ).sort((a, b) => b.members.length - a.members.length);
  if (kind === "category") {
    const levels = groups
      .filter(({ members }) => hasEnoughPatients(members))
      .slice(0, MAX_LEVEL_COUNT)
      .map(({ level }) => level);
    return levels.slice(1).map((level) => ({ field, kind, level, levels }));
  }
  const [modeGroup, ...otherGroups] = groups;
  if (!modeGroup || !hasEnoughPatients(otherGroups.flatMap(({ members }) => members))) return [];
  if (kind === "flag" && !hasEnoughPatients(modeGroup.members)) return [];
  if (kind !== "number") return [{ field, kind }];
  const sortedValues = examples.map(({ fields }) => Number(fields[field])).sort((a, b) => a - b);
  const lower = quantileSorted(sortedValues, CLIP_QUANTILES.lower);
  const upper = quantileSorted(sortedValues, CLIP_QUANTILES.upper);
  return [{ field, kind, range: lower < upper ? [lower, upper] : undefined }];
}

function fitFieldTerms(field: string, kind: CodedFieldKind, examples: CodedExample[]): ModelTerm[] {
  const examplesWithValue = examples.filter(
    ({ fields }) => field in fields && (kind === "category" || typeof fields[field] === "number"),
  );
  return chooseEncodings(field, kind, examplesWithValue).map((encoding) => fitScaler(encoding, examplesWithValue));
}

function listCustomFields(examples: CodedExample[]): string[] {
  const customFields = new Set<string>();
  for (const { fields } of examples)
    for (const field in fields) if (field.startsWith(CUSTOM_FIELD_PREFIX)) customFields.add(field);
  return [...customFields].sort();
}

/** `examples` must be those of the train and dev splits. */
export function fitTerms(examples: CodedExample[]): { terms: ModelTerm[]; excludedColumns: ExcludedColumn[] } {
  const terms = Object.entries(CODED_FIELD_DEFINITIONS).flatMap(([field, [, kind]]) =>
    fitFieldTerms(field, kind, examples),
  );
  const labels = examples.map(({ label }) => label);
  const excludedColumns: ExcludedColumn[] = [];
  for (const field of listCustomFields(examples)) {
    const column = getFieldTitle(field);
    const values = examples.map(({ fields }) => fields[field]);
    const reason = findExclusionReason(column, values, labels);
    const fieldTerms = reason ? [] : fitFieldTerms(field, isNumericColumn(values) ? "number" : "category", examples);
    terms.push(...fieldTerms);
    if (fieldTerms.length === 0)
      excludedColumns.push({ column, reason: reason ?? "too few patients share a value or differ in it" });
  }
  return { terms, excludedColumns };
}

/** Returns one standardized column per term, with one row per note. */
export function buildTermColumns(terms: ModelTerm[], notes: { fields: CodedFields }[]): Float32Array[] {
  return terms.map((term) =>
    new Float32Array(notes.length).map(
      (_, row) => ((encodeValue(term, notes[row]!.fields) ?? term.mean) - term.mean) / term.scale,
    ),
  );
}

/** `weights` has one value per term, followed by the intercept. */
export function computeTermMargins(
  terms: ModelTerm[],
  weights: Float32Array,
  notes: { fields: CodedFields }[],
): number[] {
  const margins = new Float64Array(notes.length).fill(weights[terms.length]!);
  for (const [index, column] of buildTermColumns(terms, notes).entries()) addScaled(margins, weights[index]!, column);
  return [...margins];
}

/** Returns the comparison that the term's odds ratio describes, and the change in the encoded value that it stands for. */
function getContrast({ kind, level, levels, scale }: ModelTerm): { contrast: string; valueChange: number } {
  if (kind === "count") return { contrast: "twice as many", valueChange: Math.LN2 };
  if (kind === "flag") return { contrast: "yes against no", valueChange: 1 };
  if (kind === "category") return { contrast: `${level} against ${levels?.[0]}`, valueChange: 1 };
  const roundedScale = Number(scale.toPrecision(1));
  return {
    contrast: `${roundedScale.toLocaleString("en-US", { maximumSignificantDigits: 1 })} more`,
    valueChange: roundedScale,
  };
}

/** `weights` starts with those of the terms. */
export function computeOddsRatios(terms: ModelTerm[], weights: CoefficientVector): FieldOddsRatio[] {
  return terms.map((term, column) => {
    const { contrast, valueChange } = getContrast(term);
    return {
      field: getFieldTitle(term.field),
      contrast,
      oddsRatio: Math.exp((weights[column]! * valueChange) / term.scale),
    };
  });
}
