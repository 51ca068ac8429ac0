// The stored formats of the cohort stage. Key order is part of each format, because stored values are hashed.
import { z } from "zod";
import { definePlainSerializer, defineSerializer } from "../lib/serializer.ts";
import { type DataQualityFinding, FINDING_KINDS } from "./data-quality-findings.ts";
import type { BoilerplateSearch } from "./excluded-text/boilerplate.ts";
import type { PassageSummary } from "./excluded-text/cohort-redaction.ts";
import { isCodeRange } from "./icd-code-ranges.ts";
import type { LeakageCount } from "./leakage/counts.ts";
import type { PassageGroup, RedactionPolicy } from "./leakage/redaction-policy.ts";
import type { LeakagePassage } from "./leakage/rule-matching.ts";
import type { FittedLeakageSearch } from "./leakage/search.ts";
import type { CohortOptions } from "./options.ts";
import type { CohortOverview, LabelCounts } from "./overview.ts";
import type { CohortRules } from "./rules.ts";

/** Every key has a default, because earlier releases and hand-written protocols omit some. */
export const StoredCohortRules = z.object({
  rule: z.enum(["standard", "cms-like"]).default("standard"),
  outcome: z.enum(["any", "unplanned", "psychiatric"]).default("any"),
  window: z.int().min(1).max(3650).default(30),
  ages: z
    .object({ min: z.int().min(0), max: z.int().min(0) })
    .refine(({ min, max }) => min <= max, "the minimum age is above the maximum age")
    .nullable()
    .default({ min: 18, max: 65 }),
  diagnoses: z
    .array(z.string().refine(isCodeRange, "expected an ICD code prefix or an ascending range"))
    .min(1)
    .nullable()
    .default(["F2", "F3"]),
  principal: z.boolean().default(false),
  dataEnd: z.union([z.enum(["auto", "none"]), z.iso.date()]).default("auto"),
  noteCutoff: z.int().min(0).max(365).default(3),
  split: z.enum(["patient", "time"]).default("patient"),
  pooled: z.boolean().default(false),
  outcomeText: z.enum(["cut", "keep"]).default("cut"),
  keepPassages: z.array(z.string()).default([]),
  cutPassages: z.array(z.string()).default([]),
  // These are absent at their defaults, so the rules of a study that does not use them keep their hash.
  countDeaths: z.boolean().optional(),
  boilerplate: z.enum(["keep", "skip"]).optional(),
});
export type StoredCohortRules = z.infer<typeof StoredCohortRules>;

/** Returns the keys in the wire schema's order, so the result can be hashed. */
export function serializeCohortRules(rules: CohortRules): StoredCohortRules {
  return {
    rule: rules.rule,
    outcome: rules.outcome,
    window: rules.window,
    ages: rules.ages && { min: rules.ages.min, max: rules.ages.max },
    diagnoses: rules.diagnoses,
    principal: rules.principal,
    dataEnd: rules.dataEnd,
    noteCutoff: rules.noteCutoff,
    split: rules.split,
    pooled: rules.pooled,
    outcomeText: rules.outcomeText,
    keepPassages: rules.keepPassages,
    cutPassages: rules.cutPassages,
    ...(rules.countDeaths && { countDeaths: true }),
    ...(rules.boilerplate === "skip" && { boilerplate: "skip" }),
  };
}

export function deserializeCohortRules(stored: StoredCohortRules): CohortRules {
  return { ...stored, countDeaths: stored.countDeaths ?? false, boilerplate: stored.boilerplate ?? "keep" };
}

const storedRuleShape = StoredCohortRules.shape;

/** A pending cohort job. An absent rule stays as the study has it. */
export const cohortOptionsSerializer = defineSerializer({
  name: "cohort options",
  schema: z
    .object({
      rule: storedRuleShape.rule.unwrap(),
      outcome: storedRuleShape.outcome.unwrap(),
      window: storedRuleShape.window.unwrap(),
      ages: storedRuleShape.ages.unwrap(),
      diagnoses: storedRuleShape.diagnoses.unwrap(),
      principal: storedRuleShape.principal.unwrap(),
      dataEnd: storedRuleShape.dataEnd.unwrap(),
      noteCutoff: storedRuleShape.noteCutoff.unwrap(),
      split: storedRuleShape.split.unwrap(),
      pooled: storedRuleShape.pooled.unwrap(),
      outcomeText: storedRuleShape.outcomeText.unwrap(),
      keepPassages: storedRuleShape.keepPassages.unwrap(),
      cutPassages: storedRuleShape.cutPassages.unwrap(),
      countDeaths: storedRuleShape.countDeaths,
      boilerplate: storedRuleShape.boilerplate,
      defaults: z.boolean(),
      exclude: z.array(z.string()),
      include: z.array(z.string()),
    })
    .partial(),
  serialize: (options: CohortOptions) => options,
  deserialize: (stored) => stored,
});

export const outcomeChosenSerializer = definePlainSerializer("outcome chosen", z.boolean());

const StoredDateOrder = z.enum(["dmy", "mdy"]).nullable();
const StoredPassageGroup = z.object({
  id: z.string(),
  phrase: z.string().nullable(),
  cut: z.boolean(),
  // These are absent for a leakage group, so a policy of leakage alone keeps its hash.
  source: z.enum(["boilerplate", "user"]).optional(),
  section: z.literal(true).optional(),
  rare: z.literal(true).optional(),
});
type StoredPassageGroup = z.infer<typeof StoredPassageGroup>;

function serializePassageGroup(group: PassageGroup): StoredPassageGroup {
  return {
    id: group.id,
    phrase: group.phrase,
    cut: group.isRedacted,
    ...(group.source !== "leakage" && { source: group.source }),
    ...(group.isSection && { section: true }),
    ...(group.isRare && { rare: true }),
  };
}

function deserializePassageGroup(stored: StoredPassageGroup): PassageGroup {
  return {
    id: stored.id,
    source: stored.source ?? "leakage",
    phrase: stored.phrase,
    isRedacted: stored.cut,
    isSection: stored.section,
    isRare: stored.rare,
  };
}

export const StoredRedactionPolicy = z.object({ groups: z.array(StoredPassageGroup), dateOrder: StoredDateOrder });
export type StoredRedactionPolicy = z.infer<typeof StoredRedactionPolicy>;

export function serializeRedactionPolicy(policy: RedactionPolicy): StoredRedactionPolicy {
  return { groups: policy.groups.map(serializePassageGroup), dateOrder: policy.dateOrder };
}

export function deserializeRedactionPolicy(stored: StoredRedactionPolicy): RedactionPolicy {
  return { groups: stored.groups.map(deserializePassageGroup), dateOrder: stored.dateOrder };
}

export const passageSummarySerializer = defineSerializer({
  name: "leakage summary",
  schema: z.object({
    groups: z.array(
      StoredPassageGroup.extend({ plain: z.boolean(), notes: z.int(), learnt: z.int(), readmitted: z.int() }),
    ),
    dateOrder: StoredDateOrder,
  }),
  serialize: (summary: PassageSummary) => ({
    groups: summary.groups.map((group) => ({
      ...serializePassageGroup(group),
      plain: group.isConclusive,
      notes: group.noteCount,
      learnt: group.trainDevNoteCount,
      readmitted: group.trainDevPositiveCount,
    })),
    dateOrder: summary.dateOrder,
  }),
  deserialize: (stored): PassageSummary => ({
    groups: stored.groups.map((group) => ({
      ...deserializePassageGroup(group),
      isConclusive: group.plain,
      noteCount: group.notes,
      trainDevNoteCount: group.learnt,
      trainDevPositiveCount: group.readmitted,
    })),
    dateOrder: stored.dateOrder,
  }),
});

export const boilerplateSearchSerializer = defineSerializer({
  name: "boilerplate search",
  schema: z.object({ sampleHash: z.string(), passages: z.array(z.object({ text: z.string(), noteCount: z.int() })) }),
  serialize: (search: BoilerplateSearch) => search,
  deserialize: (stored): BoilerplateSearch => stored,
});

export const fittedLeakageSearchSerializer = defineSerializer({
  name: "leakage search",
  schema: z.object({
    sample: z.string(),
    phrases: z.array(
      z.object({ words: z.string(), says: z.literal([0, 1]), tense: z.enum(["afterwards", "plan", "unknown"]) }),
    ),
    dateOrder: StoredDateOrder,
  }),
  serialize: (search: FittedLeakageSearch) => ({
    sample: search.sampleHash,
    phrases: search.phrases.map(({ words, impliedLabel, tense }) => ({ words, says: impliedLabel, tense })),
    dateOrder: search.dateOrder,
  }),
  deserialize: (stored): FittedLeakageSearch => ({
    sampleHash: stored.sample,
    phrases: stored.phrases.map(({ words, says, tense }) => ({ words, impliedLabel: says, tense })),
    dateOrder: stored.dateOrder,
  }),
});

/** The column `passage_scan.passages`. */
export const leakagePassagesSerializer = defineSerializer({
  name: "leakage passages",
  schema: z.array(
    z.object({
      start: z.int(),
      end: z.int(),
      group: z.string(),
      says: z.literal([0, 1]),
      days: z.array(z.int()).optional(),
    }),
  ),
  serialize: (passages: LeakagePassage[]) =>
    passages.map((passage) => ({
      start: passage.start,
      end: passage.end,
      group: passage.groupId,
      says: passage.impliedLabel,
      days: passage.postDischargeDays,
    })),
  deserialize: (stored) =>
    stored.map((passage): LeakagePassage => ({
      start: passage.start,
      end: passage.end,
      groupId: passage.group,
      impliedLabel: passage.says,
      postDischargeDays: passage.days,
    })),
});

const StoredLabelCounts = z.object({ notes: z.int(), positives: z.int() });
type StoredLabelCounts = z.infer<typeof StoredLabelCounts>;
const StoredLeakageCount = z.object({ notes: z.int(), patients: z.int() });
type StoredLeakageCount = z.infer<typeof StoredLeakageCount>;

const storedFindingCounts = { count: z.int().nullable(), patients: z.int().optional(), examples: z.array(z.string()) };
const StoredFinding = z.union([
  z.object({ kind: z.enum(FINDING_KINDS), days: z.int().optional(), ...storedFindingCounts }),
  // Earlier releases stored the sentence.
  z.object({ text: z.string(), ...storedFindingCounts }),
]);
type StoredFinding = z.infer<typeof StoredFinding>;

function serializeFinding(finding: DataQualityFinding): StoredFinding {
  const subject = "text" in finding ? { text: finding.text } : { kind: finding.kind, days: finding.dayCount };
  return { ...subject, count: finding.count, patients: finding.patientCount, examples: finding.exampleNoteIds };
}

function deserializeFinding(stored: StoredFinding): DataQualityFinding {
  const subject = "text" in stored ? { text: stored.text } : { kind: stored.kind, dayCount: stored.days };
  return { ...subject, count: stored.count, patientCount: stored.patients, exampleNoteIds: stored.examples };
}

const StoredCohortOverview = z.object({
  rules: StoredCohortRules,
  labels: z.enum(["given", "derived", "none"]),
  splits: z.enum(["given", "patient", "time"]),
  dataEnd: z.string().nullable(),
  rates: z.array(StoredLabelCounts.extend({ rule: z.string() })),
  months: z.array(StoredLabelCounts.extend({ month: z.string() })),
  lengths: z.object({ median: z.number(), longest: z.int(), width: z.int(), counts: z.array(z.int()) }).nullable(),
  rows: z.int(),
  exclusions: z.array(z.object({ reason: z.string(), count: z.int(), positives: z.int() })),
  sites: z.array(
    z.object({
      site: z.string(),
      patients: z.int(),
      train: StoredLabelCounts,
      dev: StoredLabelCounts,
      test: StoredLabelCounts,
      total: StoredLabelCounts,
    }),
  ),
  splitFault: z.string().nullable(),
  findings: z.array(StoredFinding),
  /** Absent in the first release, which had no leakage check. */
  outcomeText: z
    .array(z.object({ site: z.string(), cut: StoredLeakageCount, kept: StoredLeakageCount }))
    .nullable()
    .default(null),
  // These are absent where they do not apply, so the overview of a study without excluded text keeps its hash.
  boilerplateSaving: z.object({ tokenCount: z.int(), savedTokenCount: z.int() }).optional(),
  userRedactedNoteCount: z.int().optional(),
  redactionHash: z.string().optional(),
});
type StoredCohortOverview = z.infer<typeof StoredCohortOverview>;

function serializeLabelCounts(counts: LabelCounts): StoredLabelCounts {
  return { notes: counts.noteCount, positives: counts.positiveCount };
}

function deserializeLabelCounts(stored: StoredLabelCounts): LabelCounts {
  return { noteCount: stored.notes, positiveCount: stored.positives };
}

function serializeLeakageCount(count: LeakageCount): StoredLeakageCount {
  return { notes: count.noteCount, patients: count.patientCount };
}

function deserializeLeakageCount(stored: StoredLeakageCount): LeakageCount {
  return { noteCount: stored.notes, patientCount: stored.patients };
}

function serializeCohortOverview(overview: CohortOverview): StoredCohortOverview {
  const histogram = overview.noteLengths;
  return {
    rules: serializeCohortRules(overview.rules),
    labels: overview.labelSource,
    splits: overview.splitMethod,
    dataEnd: overview.dataEnd,
    rates: overview.countsByRule.map((counts) => ({ ...serializeLabelCounts(counts), rule: counts.rule })),
    months: overview.countsByMonth.map((counts) => ({ ...serializeLabelCounts(counts), month: counts.month })),
    lengths: histogram && {
      median: histogram.median,
      longest: histogram.max,
      width: histogram.binWidth,
      counts: histogram.counts,
    },
    rows: overview.rowCount,
    exclusions: overview.exclusions.map((exclusion) => ({
      reason: exclusion.reason,
      count: exclusion.count,
      positives: exclusion.positiveCount,
    })),
    sites: overview.sites.map((counts) => ({
      site: counts.site,
      patients: counts.patientCount,
      train: serializeLabelCounts(counts.train),
      dev: serializeLabelCounts(counts.dev),
      test: serializeLabelCounts(counts.test),
      total: serializeLabelCounts(counts.total),
    })),
    splitFault: overview.splitError,
    findings: overview.findings.map(serializeFinding),
    outcomeText:
      overview.leakageCounts?.map((counts) => ({
        site: counts.site,
        cut: serializeLeakageCount(counts.redacted),
        kept: serializeLeakageCount(counts.retained),
      })) ?? null,
    ...(overview.boilerplateSaving && { boilerplateSaving: overview.boilerplateSaving }),
    ...(overview.userRedactedNoteCount > 0 && { userRedactedNoteCount: overview.userRedactedNoteCount }),
    ...(overview.redactionHash && { redactionHash: overview.redactionHash }),
  };
}

function deserializeCohortOverview(stored: StoredCohortOverview): CohortOverview {
  return {
    rules: deserializeCohortRules(stored.rules),
    labelSource: stored.labels,
    splitMethod: stored.splits,
    dataEnd: stored.dataEnd,
    countsByRule: stored.rates.map((counts) => ({ ...deserializeLabelCounts(counts), rule: counts.rule })),
    countsByMonth: stored.months.map((counts) => ({ ...deserializeLabelCounts(counts), month: counts.month })),
    noteLengths: stored.lengths && {
      median: stored.lengths.median,
      max: stored.lengths.longest,
      binWidth: stored.lengths.width,
      counts: stored.lengths.counts,
    },
    rowCount: stored.rows,
    exclusions: stored.exclusions.map((exclusion) => ({
      reason: exclusion.reason,
      count: exclusion.count,
      positiveCount: exclusion.positives,
    })),
    sites: stored.sites.map((counts) => ({
      site: counts.site,
      patientCount: counts.patients,
      train: deserializeLabelCounts(counts.train),
      dev: deserializeLabelCounts(counts.dev),
      test: deserializeLabelCounts(counts.test),
      total: deserializeLabelCounts(counts.total),
    })),
    splitError: stored.splitFault,
    findings: stored.findings.map(deserializeFinding),
    leakageCounts:
      stored.outcomeText?.map((counts) => ({
        site: counts.site,
        redacted: deserializeLeakageCount(counts.cut),
        retained: deserializeLeakageCount(counts.kept),
      })) ?? null,
    boilerplateSaving: stored.boilerplateSaving ?? null,
    userRedactedNoteCount: stored.userRedactedNoteCount ?? 0,
    redactionHash: stored.redactionHash ?? null,
  };
}

export const cohortOverviewSerializer = defineSerializer({
  name: "cohort overview",
  schema: StoredCohortOverview,
  serialize: serializeCohortOverview,
  deserialize: deserializeCohortOverview,
});
