import { type CountGroup, createOutcomeGroups } from "../../evaluate/differencing/count-groups.ts";
import { DisclosureControl } from "../../evaluate/disclosure.ts";
import type { RunScores, TestNote } from "../../evaluate/evaluation-sample.ts";
import { hashJson } from "../../lib/hash.ts";
import { selectFollowUpNotes } from "../disclosure/scores.ts";

/**
 * Returns the groups behind the counts at a follow-up capacity. Two capacities select nested sets only under the same
 * scores, so those are the groups' scope.
 */
export function listFollowUpCountGroups(notes: TestNote[], run: RunScores, capacityFraction: number): CountGroup[] {
  const followUpIndexes = selectFollowUpNotes(notes, run, capacityFraction, new DisclosureControl(true));
  if (followUpIndexes.size === 0) return [];
  const followUpNotes = notes.filter((_, index) => followUpIndexes.has(index));
  const scope = hashJson([...run.probabilities]);
  return createOutcomeGroups("stays within the follow-up capacity", followUpNotes).map((group) => ({
    ...group,
    scope,
    remedy: "capacity",
  }));
}
