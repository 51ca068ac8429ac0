// The sensitivity analysis that adds the stays whose note was filed after the cut-off. Those notes have no summaries, so
// its models read the full note.
import { createFeatureReader } from "../classify/features.ts";
import { assembleCohort, type CohortRow, isFiledAfterReadmission } from "../cohort/assemble.ts";
import { createModelTextFilter } from "../cohort/leakage/redaction.ts";
import { selectNote } from "../cohort/note-selection.ts";
import { type CohortOverview, countEligibleNotes } from "../cohort/overview.ts";
import { type CohortRules, type Split, SPLITS } from "../cohort/rules.ts";
import {
  listEmergencyVisits,
  listInpatientStays,
  listNoteMetadata,
  listUnresolvedEncounters,
} from "../cohort/source-record-repository.ts";
import type { Database } from "../storage/study.ts";
import { evaluateRefit, type RefitContext, refitModels, type RefitResult, type SiteExample } from "./refit.ts";
import { partitionBySplit } from "./transportability.ts";

/** Fewer late notes, relative to the included ones, cannot change the results. */
const MIN_LATE_NOTE_RATIO = 0.02;

interface LateExample extends SiteExample {
  isAfterReturn: boolean;
}

/** A split by time leaves excluded stays without one, so those take the split of their discharge date. */
function createSplitGetter(examples: SiteExample[]): (row: CohortRow) => Split {
  const firstTestDay = examples
    .filter(({ split }) => split === "test")
    .reduce((minDay, { dischargeDay }) => Math.min(minDay, dischargeDay ?? Infinity), Infinity);
  return ({ split, dischargeDay }) =>
    SPLITS.find((name) => name === split) ?? ((dischargeDay ?? -Infinity) >= firstTestDay ? "test" : "train");
}

function listLateExamples(db: Database, rules: CohortRules, getSplit: (row: CohortRow) => Split): LateExample[] {
  const stays = listInpatientStays(db);
  const { unresolvedEncounters } = listUnresolvedEncounters(db);
  const { rows, links } = assembleCohort(stays, listNoteMetadata(db), rules, unresolvedEncounters);
  const readFeatures = createFeatureReader(db, stays, listEmergencyVisits(db), rules, null);
  const filterText = createModelTextFilter(db);
  return rows.flatMap((row): LateExample[] => {
    const { stay, label, patient_id, site, dischargeDay } = row;
    if (row.excluded !== "late_note" || !stay || label === null) return [];
    const note = selectNote(stay, links.notesByEncounter.get(stay.encounter_id) ?? [], Infinity);
    if (typeof note === "string") return [];
    const { fields, getText } = readFeatures(stay, note);
    return [
      {
        note_id: note.note_id,
        body_id: note.body_id,
        patient_id,
        site,
        label,
        dischargeDay,
        fields,
        fields_digest: null,
        split: getSplit(row),
        getText: (input) => filterText(getText(input), dischargeDay),
        isAfterReturn: isFiledAfterReadmission({ ...row, note }),
      },
    ];
  });
}

/** Returns nothing if few notes are late, or if `examples` are only the summarized part of the cohort. */
export async function analyzeLateNotes(
  db: Database,
  context: RefitContext,
  examples: SiteExample[],
  cohort: CohortOverview,
): Promise<RefitResult[]> {
  const lateNoteCount = cohort.exclusions.find(({ reason }) => reason === "late_note")?.count ?? 0;
  if (lateNoteCount < MIN_LATE_NOTE_RATIO * examples.length || examples.length < countEligibleNotes(cohort)) return [];
  const lateExamples = listLateExamples(db, cohort.rules, createSplitGetter(examples));
  const examplesBeforeReturn = lateExamples.filter(({ isAfterReturn }) => !isAfterReturn);
  const additions = [
    [],
    lateExamples,
    ...(examplesBeforeReturn.length < lateExamples.length ? [examplesBeforeReturn] : []),
  ];
  const partitions = additions.map((added) => partitionBySplit([...examples, ...added]));
  const [timely = [], late = [], beforeReturn = []] = await refitModels(
    { ...context, textInputs: ["full"] },
    partitions,
  );
  return [
    ...evaluateRefit("timely_notes", null, timely),
    ...evaluateRefit("late_notes", null, late),
    ...evaluateRefit("late_notes_before_return", null, beforeReturn),
  ];
}
