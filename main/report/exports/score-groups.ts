// The groups behind the exact counts of one run's curves and subgroup table.
import { ALL_SITES } from "../../cohort/rules.ts";
import { groupTiedScores } from "../../evaluate/curves.ts";
import {
  type CountGroup,
  createCellOutcomeGroups,
  createCountGroup,
} from "../../evaluate/differencing/count-groups.ts";
import { hashJson } from "../../lib/hash.ts";
import type { ScorePartition } from "../disclosure/scores.ts";

/** Equal for two runs that rank the same patients alike, as a model and its recalibration do. */
function hashRanking({ notes, run }: ScorePartition): string {
  const tieGroups = groupTiedScores(run.probabilities);
  return hashJson(tieGroups.map((tieGroup) => tieGroup.map((index) => notes[index]!.patient_id).sort()));
}

/** A reader can align two exports' bins if they divide one ranking, or where a bin holds a single score. */
function listBinGroups({ notes, run, bins }: ScorePartition, rankingHash: string, location: string): CountGroup[] {
  return bins.flatMap((bin) => {
    const score = run.probabilities[bin[0]!];
    const hasSingleScore = score === run.probabilities[bin.at(-1)!];
    const binNotes = bin.map((index) => notes[index]!);
    return [0, 1].flatMap((label): CountGroup[] => {
      const name = `score bins of the curves${location}, among the stays ${label ? "with" : "without"} a readmission`;
      const group = createCountGroup(
        name,
        binNotes.filter((note) => note.label === label),
      );
      return [
        { ...group, scope: `bins of ${rankingHash}, label ${label}`, partition: "ranked", remedy: "capacity" },
        ...(hasSingleScore ? [{ ...group, scope: `score ${score}, label ${label}` }] : []),
      ];
    });
  });
}

/** Two exports' flagged stays are nested only under one ranking. */
function listSubgroupGroups({ subgroups }: ScorePartition, rankingHash: string, location: string): CountGroup[] {
  return subgroups.flatMap(({ variable, category, rows, flaggedRows }) => {
    const name = `stays of the subgroup "${variable}: ${category}"${location}`;
    const outcomeGroups = createCellOutcomeGroups(name, rows, `subgroups by ${variable}`);
    if (!flaggedRows) return outcomeGroups;
    const flaggedRowSet = new Set(flaggedRows);
    const rowsBySide = { flagged: flaggedRows, unflagged: rows.filter((row) => !flaggedRowSet.has(row)) };
    const flagGroups = Object.entries(rowsBySide).map(([side, sideRows]): CountGroup => ({
      ...createCountGroup(`${side} ${name}`, sideRows),
      scope: `subgroups by ${variable}, ${side} in ${rankingHash}`,
      partition: "unordered",
      remedy: "capacity",
    }));
    return [...outcomeGroups, ...flagGroups];
  });
}

export function listScoreCountGroups(site: string, partition: ScorePartition): CountGroup[] {
  const rankingHash = hashRanking(partition);
  const location = site === ALL_SITES ? "" : ` at ${site}`;
  return [...listBinGroups(partition, rankingHash, location), ...listSubgroupGroups(partition, rankingHash, location)];
}
