// Differencing: two exact counts, each safe by itself, reveal a small cell if the patients behind them are nearly the same.
import { MIN_CELL_SIZE } from "../disclosure.ts";
import type { CountGroup } from "./count-groups.ts";

export interface SmallDifference {
  group: CountGroup;
  /** From 1 to `MIN_CELL_SIZE - 1`. */
  patientCount: number;
}

/** Maps each patient to their number of stays. */
type StayCounts = Map<string, number>;

function countStaysByPatient(patientIds: string[]): StayCounts {
  const stayCounts: StayCounts = new Map();
  for (const patientId of patientIds) stayCounts.set(patientId, (stayCounts.get(patientId) ?? 0) + 1);
  return stayCounts;
}

/** Counts the patients whose number of stays differs, stopping at `MIN_CELL_SIZE`. */
function countDifferingPatients(first: StayCounts, second: StayCounts): number {
  if (Math.abs(first.size - second.size) >= MIN_CELL_SIZE) return MIN_CELL_SIZE;
  let differingCount = 0;
  let sharedCount = 0;
  for (const [patientId, stayCount] of first) {
    if (second.has(patientId)) sharedCount++;
    if (second.get(patientId) !== stayCount && ++differingCount === MIN_CELL_SIZE) return MIN_CELL_SIZE;
  }
  return Math.min(MIN_CELL_SIZE, differingCount + second.size - sharedCount);
}

function isSmallCell(patientCount: number): boolean {
  return patientCount > 0 && patientCount < MIN_CELL_SIZE;
}

interface IndexedGroup {
  group: CountGroup;
  stayCounts: StayCounts;
}

function indexGroup(group: CountGroup): IndexedGroup {
  return { group, stayCounts: countStaysByPatient(group.patientIds) };
}

function findGroupDifference(groups: IndexedGroup[], earlierGroups: IndexedGroup[]): SmallDifference | undefined {
  for (const { group, stayCounts } of groups) {
    const patientCount = Math.min(
      ...earlierGroups.map((earlier) => countDifferingPatients(stayCounts, earlier.stayCounts)),
    );
    // At 0 the earlier export has this very count, so repeating it reveals nothing.
    if (isSmallCell(patientCount)) return { group, patientCount };
  }
  return undefined;
}

/** Returns the one of `candidates` that has the most of the patients of `part`, or undefined if none has any. */
function findContainingGroup(part: IndexedGroup, candidates: IndexedGroup[]): IndexedGroup | undefined {
  const patientIds = [...part.stayCounts.keys()];
  const sharedCounts = candidates.map(({ stayCounts }) => patientIds.filter((id) => stayCounts.has(id)).length);
  const maxSharedCount = Math.max(0, ...sharedCounts);
  return maxSharedCount > 0 ? candidates[sharedCounts.indexOf(maxSharedCount)] : undefined;
}

/** Compares each of `mergedGroups`, such as "All others", with the sum of the `parts` into which the other export splits it. */
function findSplitDifference(parts: IndexedGroup[], mergedGroups: IndexedGroup[]): SmallDifference | undefined {
  for (const [merged, members] of Map.groupBy(parts, (part) => findContainingGroup(part, mergedGroups))) {
    if (!merged || members.length < 2) continue;
    const patientIds = members.flatMap(({ group }) => group.patientIds);
    const patientCount = countDifferingPatients(merged.stayCounts, countStaysByPatient(patientIds));
    if (isSmallCell(patientCount)) return { group: merged.group, patientCount };
  }
  return undefined;
}

/** Compares the cumulative sums of two partitions of one ranking, which reveal the stays between any two of their edges. */
function findEdgeDifference(groups: CountGroup[], earlierGroups: CountGroup[]): SmallDifference | undefined {
  /** The nonzero differences between the two sums, by patient. */
  const differences: StayCounts = new Map();
  const current = { iterator: groups.values(), sign: 1, stayCount: 0 };
  const earlier = { iterator: earlierGroups.values(), sign: -1, stayCount: 0 };
  while (true) {
    const side = current.stayCount <= earlier.stayCount ? current : earlier;
    const group = side.iterator.next().value;
    if (!group) return undefined;
    side.stayCount += group.patientIds.length;
    for (const patientId of group.patientIds) {
      const difference = (differences.get(patientId) ?? 0) + side.sign;
      if (difference === 0) differences.delete(patientId);
      else differences.set(patientId, difference);
    }
    if (isSmallCell(differences.size)) return { group: groups[0]!, patientCount: differences.size };
  }
}

function hasSameStays(first: CountGroup, second: CountGroup | undefined): boolean {
  return (
    first.patientIds.length === second?.patientIds.length &&
    first.patientIds.every((patientId, index) => patientId === second.patientIds[index])
  );
}

/** Both lists have one scope, and `groups` is not empty. */
function findScopeDifference(groups: IndexedGroup[], earlierGroups: CountGroup[]): SmallDifference | undefined {
  // A study's exports mostly repeat each other's groups, which then need no index.
  if (groups.every(({ group }, index) => hasSameStays(group, earlierGroups[index]))) return undefined;
  const earlier = earlierGroups.map(indexGroup);
  const difference = findGroupDifference(groups, earlier);
  const { partition, remedy } = groups[0]!.group;
  if (difference || !partition) return difference;
  if (partition === "ranked")
    return findEdgeDifference(
      groups.map(({ group }) => group),
      earlierGroups,
    );
  const splitDifference = findSplitDifference(groups, earlier) ?? findSplitDifference(earlier, groups);
  return splitDifference && { ...splitDifference, group: { ...splitDifference.group, remedy } };
}

/** Returns a function that finds a small cell by which a count of `groups` differs from one of an earlier export's groups. */
export function createDifferenceFinder(
  groups: CountGroup[],
): (earlierGroups: CountGroup[]) => SmallDifference | undefined {
  const groupsByScope = Map.groupBy(groups.map(indexGroup), ({ group }) => group.scope);
  return (earlierGroups) => {
    const earlierByScope = Map.groupBy(earlierGroups, ({ scope }) => scope);
    for (const [scope, scopeGroups] of groupsByScope) {
      const earlier = earlierByScope.get(scope);
      const difference = earlier && findScopeDifference(scopeGroups, earlier);
      if (difference) return difference;
    }
    return undefined;
  };
}
