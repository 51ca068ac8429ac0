// Applies the differencing guard to a study's shareable report.
import { ALL_SITES, type Split } from "../../cohort/rules.ts";
import {
  type CountGroup,
  createCellOutcomeGroups,
  createCountGroup,
  createOutcomeGroups,
} from "../../evaluate/differencing/count-groups.ts";
import { guardExport } from "../../evaluate/differencing/export-guard.ts";
import type { BreakdownOptions } from "../../evaluate/differencing/options.ts";
import { DisclosureControl } from "../../evaluate/disclosure.ts";
import type { IncludedNote } from "../../evaluate/evaluation-repository.ts";
import type { Database } from "../../storage/study.ts";
import { partitionExclusions } from "../disclosure/cohort.ts";
import { groupSites, type SiteGroup } from "../disclosure/sites.ts";
import type { StudyData } from "../study-data.ts";
import { listFollowUpCountGroups } from "./follow-up-groups.ts";

type CountedStudyData = Pick<StudyData, "notes" | "excludedRows" | "evaluations" | "capacityFraction">;

function listSiteGroups({ counts, notes }: SiteGroup): CountGroup[] {
  const location = counts.site === ALL_SITES ? "" : ` at ${counts.site}`;
  const hasOutcomes = counts.readmissionCount !== null;
  const hasTestOutcomes = counts.testReadmissionCount !== null;
  function createGroups(title: string, splits: Split[], isPublished: boolean, withOutcomes: boolean): CountGroup[] {
    if (!isPublished) return [];
    const name = `${title} stays${location}`;
    const rows = notes.filter(({ split }) => splits.includes(split));
    return withOutcomes ? createOutcomeGroups(name, rows) : [createCountGroup(name, rows)];
  }
  return [
    ...createGroups("eligible", ["train", "dev", "test"], true, hasOutcomes),
    ...createGroups("test", ["test"], counts.testCount !== null, hasTestOutcomes),
    ...createGroups("train and dev", ["train", "dev"], counts.testCount !== null, hasOutcomes && hasTestOutcomes),
    ...createGroups("train", ["train"], counts.trainCount !== null, false),
    ...createGroups("dev", ["dev"], counts.devCount !== null, false),
  ];
}

function listExclusionGroups(
  excludedRows: StudyData["excludedRows"],
  suppressedNotes: IncludedNote[],
  disclosure: DisclosureControl,
): CountGroup[] {
  const partition = partitionExclusions(excludedRows, suppressedNotes, disclosure);
  if (!partition) return [];
  const { reasons, lateNoteRows } = partition;
  return [
    ...(disclosure.omitsBreakdowns ? [] : reasons).map(({ title, rows }): CountGroup => ({
      ...createCountGroup(`stays excluded as "${title}"`, rows),
      scope: "exclusion reasons",
      partition: "unordered",
      remedy: "omitBreakdowns",
    })),
    {
      ...createCountGroup(
        "excluded stays",
        reasons.flatMap(({ rows }) => rows),
      ),
      scope: "exclusions",
    },
    ...(lateNoteRows ? createCellOutcomeGroups("late-note stays", lateNoteRows, "late notes") : []),
  ];
}

/** Returns the groups behind the counts of the participant flow, of each site by split and outcome, and of the follow-up capacity. */
function listStudyCountGroups(
  { notes, excludedRows, evaluations, capacityFraction }: CountedStudyData,
  disclosure: DisclosureControl,
): CountGroup[] {
  const evaluatedSites = new Set(evaluations.map(({ site }) => site));
  const { groups, suppressedNotes } = groupSites(notes, evaluatedSites, disclosure);
  const eligibleNotes = groups.flatMap((group) => group.notes);
  const allExcludedRows = [...excludedRows, ...suppressedNotes];
  return [
    ...(groups.length > 1 ? [createCountGroup("eligible stays", eligibleNotes)] : []),
    ...groups.flatMap(listSiteGroups),
    createCountGroup("stays of the extract", [...eligibleNotes, ...allExcludedRows]),
    ...listExclusionGroups(excludedRows, suppressedNotes, disclosure),
    ...evaluations.flatMap((evaluation) =>
      listFollowUpCountGroups(evaluation.notes, evaluation.selected.runs[0]!, capacityFraction),
    ),
  ];
}

/** See `guardExport`. `scoreGroups` are those of each site's curves and subgroups, from `listScoreCountGroups`. */
export function guardStudyExport(
  db: Database,
  data: CountedStudyData,
  scoreGroups: CountGroup[],
  options: BreakdownOptions,
): () => void {
  const groups = [...listStudyCountGroups(data, new DisclosureControl(true, options)), ...scoreGroups];
  return guardExport(db, { report: { title: "the study report", groups } }, options);
}
