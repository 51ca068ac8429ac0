// The keys of a study's results.json for its secondary analyses. results-serializers.ts has the rest of the format.
import { z } from "zod";
import type { RoundedOutcomeCounts } from "../evaluate/disclosure.ts";
import type { StudyResults } from "./results.ts";

export const StoredInterval = z.tuple([z.number(), z.number()]);
export const StoredEstimate = z.object({ mean: z.number(), interval: StoredInterval.nullable() });
export const StoredModelInput = z.object({ model: z.string(), input: z.string() });
export const StoredVerdict = z.enum(["yes", "no", "inconclusive"]);

const YEAR_RANGE_FIELDS = { from: z.int(), to: z.int() };
const StoredOutcomeCounts = z.object({ notes: z.int().nullable(), readmitted: z.int().nullable() });
type StoredOutcomeCounts = z.infer<typeof StoredOutcomeCounts>;

const StoredAnalyses = z.object({
  outcome: z.string(),
  period: z.object({ from: z.string(), to: z.string() }).nullable(),
  by_year: z.array(
    z.object({
      site: z.string(),
      ...YEAR_RANGE_FIELDS,
      notes: z.int(),
      readmitted: z.int(),
      auroc: StoredEstimate.extend(YEAR_RANGE_FIELDS).nullable(),
    }),
  ),
  temporal_from: z.string().nullable(),
  refits: z.array(
    z.object({
      design: z.enum([
        "study_split",
        "temporal",
        "other_sites",
        "timely_notes",
        "late_notes",
        "late_notes_before_return",
      ]),
      site: z.string().nullable(),
      ...StoredOutcomeCounts.shape,
      history: StoredEstimate.nullable(),
      joint: StoredEstimate.nullable(),
    }),
  ),
  by_outcome: z.array(
    z.object({
      site: z.string(),
      rule: z.enum(["standard", "cms-like"]),
      outcome: z.enum(["any", "unplanned", "psychiatric"]),
      window: z.int(),
      count_deaths: z.boolean(),
      ...StoredOutcomeCounts.shape,
      auroc: StoredEstimate.nullable(),
    }),
  ),
  hospital_scores: z.array(
    z.object({
      site: z.string(),
      column: z.string(),
      notes: z.int().nullable(),
      within_months: z.int().nullable(),
      score_auroc: z.number(),
      selected_auroc: z.number(),
      difference: StoredEstimate,
      verdict: StoredVerdict,
    }),
  ),
  paper_contrast: z.array(
    z.object({ site: z.string(), a: StoredModelInput, b: StoredModelInput, difference: StoredEstimate }),
  ),
});
type StoredAnalyses = z.infer<typeof StoredAnalyses>;

export const STORED_ANALYSIS_FIELDS = StoredAnalyses.shape;

function serializeCounts(counts: RoundedOutcomeCounts | null): StoredOutcomeCounts {
  return { notes: counts?.noteCount ?? null, readmitted: counts?.positiveCount ?? null };
}

function deserializeCounts({ notes, readmitted }: StoredOutcomeCounts): RoundedOutcomeCounts | null {
  return notes === null || readmitted === null ? null : { noteCount: notes, positiveCount: readmitted };
}

export function serializeAnalyses(results: StudyResults): StoredAnalyses {
  const { studyPeriod } = results;
  return {
    outcome: results.outcomeTitle,
    period: studyPeriod && { from: studyPeriod.firstQuarter, to: studyPeriod.lastQuarter },
    by_year: results.yearlyResults.map(({ site, firstYear, lastYear, noteCount, positiveCount, auroc }) => ({
      site,
      from: firstYear,
      to: lastYear,
      notes: noteCount,
      readmitted: positiveCount,
      auroc: auroc && { mean: auroc.mean, interval: auroc.interval, from: auroc.firstYear, to: auroc.lastYear },
    })),
    temporal_from: results.temporalStartQuarter,
    refits: results.refits.map(({ design, site, counts, history, joint }) => ({
      design,
      site,
      ...serializeCounts(counts),
      history,
      joint,
    })),
    by_outcome: results.outcomeResults.map(({ site, rules, counts, auroc }) => ({
      site,
      rule: rules.rule,
      outcome: rules.outcome,
      window: rules.window,
      count_deaths: rules.countDeaths,
      ...serializeCounts(counts),
      auroc,
    })),
    hospital_scores: results.hospitalScores.map((comparison) => ({
      site: comparison.site,
      column: comparison.column,
      notes: comparison.noteCount,
      within_months: comparison.periodMonths,
      score_auroc: comparison.scoreAuroc,
      selected_auroc: comparison.selectedAuroc,
      difference: comparison.difference,
      verdict: comparison.verdict,
    })),
    paper_contrast: results.paperContrasts,
  };
}

export function deserializeAnalyses(stored: StoredAnalyses) {
  return {
    outcomeTitle: stored.outcome,
    studyPeriod: stored.period && { firstQuarter: stored.period.from, lastQuarter: stored.period.to },
    yearlyResults: stored.by_year.map(({ site, from, to, notes, readmitted, auroc }) => ({
      site,
      firstYear: from,
      lastYear: to,
      noteCount: notes,
      positiveCount: readmitted,
      auroc: auroc && { mean: auroc.mean, interval: auroc.interval, firstYear: auroc.from, lastYear: auroc.to },
    })),
    temporalStartQuarter: stored.temporal_from,
    refits: stored.refits.map(({ design, site, history, joint, ...counts }) => ({
      design,
      site,
      counts: deserializeCounts(counts),
      history,
      joint,
    })),
    outcomeResults: stored.by_outcome.map(({ site, rule, outcome, window, count_deaths, auroc, ...counts }) => ({
      site,
      rules: { rule, outcome, window, countDeaths: count_deaths },
      counts: deserializeCounts(counts),
      auroc,
    })),
    hospitalScores: stored.hospital_scores.map((comparison) => ({
      site: comparison.site,
      column: comparison.column,
      noteCount: comparison.notes,
      periodMonths: comparison.within_months,
      scoreAuroc: comparison.score_auroc,
      selectedAuroc: comparison.selected_auroc,
      difference: comparison.difference,
      verdict: comparison.verdict,
    })),
    paperContrasts: stored.paper_contrast,
  } satisfies Partial<StudyResults>;
}
