// Disclosure control for the Venn diagram of each aspect's true positives (the paper's Figure 3).
// A region is indexed by the bit mask of the aspects that flag its notes. Region 0, which none flags, is not published.
import { FAMILIES } from "../../classify/families.ts";
import { isAspect } from "../../classify/inputs.ts";
import {
  type DisclosedCount,
  type DisclosureControl,
  MIN_ROUNDED_COUNT,
  ROUNDING_BASE,
} from "../../evaluate/disclosure.ts";
import type { ModelScores, TestNote } from "../../evaluate/evaluation-sample.ts";
import type { SiteEvaluation } from "../../evaluate/evaluation.ts";
import { isFlagged } from "./thresholds.ts";

export interface AspectOverlap {
  model: string;
  aspects: string[];
  /** The readmissions that exactly the aspects of `aspectIndexes` flag. */
  regions: { aspectIndexes: number[]; count: DisclosedCount }[];
}

/** A Venn diagram has room for three circles. */
const MAX_ASPECT_COUNT = 3;
const MAX_ROUNDING_ERROR = Math.floor(ROUNDING_BASE / 2);

function listSetBits(mask: number): number[] {
  return Array.from({ length: 32 - Math.clz32(mask) }, (_, bit) => bit).filter((bit) => mask & (1 << bit));
}

/** Returns the bounds on a region's count that follow from its published value. */
function getPublishedBounds(notes: TestNote[], disclosure: DisclosureControl): { min: number; max: number } {
  const rounded = disclosure.roundCount(notes);
  if (rounded === null) return { min: 0, max: Math.max(MIN_ROUNDED_COUNT - 1, notes.length) };
  return { min: Math.max(MIN_ROUNDED_COUNT, rounded - MAX_ROUNDING_ERROR), max: rounded + MAX_ROUNDING_ERROR };
}

/**
 * Adds `delta` notes to a region that several aspects share, and removes them from each of those aspects' exclusive
 * regions. Region 0 takes the difference, so each aspect's sum and the total stay the same.
 */
function shiftRegionCount(counts: number[], sharedRegion: number, delta: number): number[] {
  const exclusiveRegions = listSetBits(sharedRegion).map((bit) => 1 << bit);
  return counts.map((count, region) => {
    if (region === sharedRegion) return count + delta;
    if (region === 0) return count + delta * (exclusiveRegions.length - 1);
    return exclusiveRegions.includes(region) ? count - delta : count;
  });
}

/** Lists every vector of region counts that is consistent with the rounded counts and with each aspect's exact sum. */
function enumerateFeasibleCounts(regions: TestNote[][], disclosure: DisclosureControl): number[][] {
  const bounds = regions.map((notes, region) =>
    region === 0 ? { min: 0, max: Infinity } : getPublishedBounds(notes, disclosure),
  );
  let candidates = [regions.map(({ length }) => length)];
  for (const [region, { min, max }] of bounds.entries()) {
    if (listSetBits(region).length < 2) continue;
    const deltas = Array.from({ length: max - min + 1 }, (_, step) => min + step - regions[region]!.length);
    candidates = candidates.flatMap((counts) => deltas.map((delta) => shiftRegionCount(counts, region, delta)));
  }
  return candidates.filter((counts) =>
    bounds.every(({ min, max }, region) => counts[region]! >= min && counts[region]! <= max),
  );
}

/**
 * Each aspect's recall gives the exact sum of its regions, and those sums can undo the rounding. Returns whether some
 * union of regions is a small cell with the same count in every feasible vector.
 */
function isSmallCellDerivable(regions: TestNote[][], disclosure: DisclosureControl): boolean {
  const feasibleCounts = enumerateFeasibleCounts(regions, disclosure);
  const unions = Array.from({ length: 1 << regions.length }, (_, mask) => listSetBits(mask));
  return unions.some((union) => {
    const notes = union.flatMap((region) => regions[region]!);
    const sumUnion = (counts: number[]) => union.reduce((sum, region) => sum + counts[region]!, 0);
    return disclosure.hasSmallCell(notes) && feasibleCounts.every((counts) => sumUnion(counts) === notes.length);
  });
}

/** Among the models that were trained on several single aspects, returns the candidates of the first encoder, or else of the first. */
function selectAspectCandidates(candidates: ModelScores[]): ModelScores[] {
  const candidatesByModel = Map.groupBy(
    candidates.filter(({ input }) => isAspect(input)),
    ({ model }) => model,
  );
  const entries = [...candidatesByModel].filter(([, { length }]) => length > 1);
  const entry = entries.find(([model]) => !FAMILIES.has(model)) ?? entries[0];
  return entry?.[1].slice(0, MAX_ASPECT_COUNT) ?? [];
}

/**
 * Uses each aspect's first seed. Returns null if no model was trained on several single aspects, if most regions would
 * be empty or "few", or if the diagram would reveal a small cell.
 */
export function discloseAspectOverlap(evaluation: SiteEvaluation, disclosure: DisclosureControl): AspectOverlap | null {
  const candidates = selectAspectCandidates(evaluation.candidates);
  const model = candidates[0]?.model;
  if (model === undefined) return null;

  const getRegion = (noteIndex: number) =>
    candidates.reduce((mask, { runs }, bit) => (isFlagged(runs[0]!, noteIndex) ? mask | (1 << bit) : mask), 0);
  const notesByRegion = Map.groupBy(evaluation.notes, ({ label }, index) => (label === 1 ? getRegion(index) : null));
  const regions = Array.from({ length: 1 << candidates.length }, (_, region) => notesByRegion.get(region) ?? []);
  const disclosedRegions = regions
    .map((notes, region) => ({ aspectIndexes: listSetBits(region), count: disclosure.roundCount(notes) }))
    .slice(1);
  const isInformative = disclosedRegions.filter(({ count }) => count).length > disclosedRegions.length / 2;
  if (!isInformative || (disclosure.isEnabled && isSmallCellDerivable(regions, disclosure))) return null;
  return { model, aspects: candidates.map(({ input }) => input), regions: disclosedRegions };
}
