// The drops in a study's history, its coverage of admissions, and the values that it remembers. None has patient rows.
import { z } from "zod";
import { getFieldTitle } from "../cohort/coded-fields.ts";
import { formatRecentGaps } from "../deployment/drops/coverage.ts";
import type { DayRange } from "../deployment/drops/covered-ranges.ts";
import { listDrops } from "../deployment/drops/drop-repository.ts";
import { ConfirmedDates } from "../deployment/drops/options.ts";
import { passThroughColumnsSetting } from "../deployment/drops/pass-through.ts";
import { confirmCoverage, confirmedRangesSetting, admissionCoverageCache } from "../deployment/drops/study-coverage.ts";
import {
  deleteValueAnswers,
  valueAnswersSetting,
  valueQuestionsSetting,
} from "../deployment/drops/value-vocabulary.ts";
import { listBatches } from "../deployment/scoring/batch-repository.ts";
import { formatEpochDay } from "../lib/calendar.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import { studyProcedure } from "./procedure.ts";

function toDates({ firstDay, lastDay }: DayRange): ConfirmedDates {
  return { from: formatEpochDay(firstDay), to: formatEpochDay(lastDay) };
}

export const dropsRouter = {
  /** Returns the latest drop first. A list that was scored before drops were kept has no stays. */
  list: studyProcedure.handler(({ context: { db } }) => {
    const dropByNumber = new Map(listDrops(db).map((drop) => [drop.number, drop]));
    return listBatches(db).map(({ number, scoredAt }) => {
      const { stayCount = 0, ranges = [] } = dropByNumber.get(number) ?? {};
      return { number, scoredAt, stayCount, periods: ranges.map(toDates) };
    });
  }),

  /** Returns null if the study has no dated stays, or its dates are shifted. */
  getCoverage: studyProcedure.handler(({ context: { db } }) => {
    const { coverage } = admissionCoverageCache.get(db);
    return (
      coverage && {
        ...toDates(coverage),
        completeThrough: formatEpochDay(coverage.completeThroughDay),
        gaps: coverage.gaps.map((gap) => ({ ...toDates(gap), site: gap.site })),
        recentGaps: formatRecentGaps(coverage),
        confirmed: (confirmedRangesSetting.read(db) ?? []).map(toDates),
      }
    );
  }),

  /** Records that no admission of these dates is missing. Null withdraws every such statement. */
  confirmCoverage: studyProcedure.input(ConfirmedDates.nullable()).handler(({ input, context: { study, db } }) => {
    if (input) confirmCoverage(db, input);
    else confirmedRangesSetting.remove(db);
    appendAuditEntry(
      study,
      "coverage",
      input ? `confirmed from ${input.from} to ${input.to}` : "confirmations withdrawn",
    );
  }),

  getPassThroughColumns: studyProcedure.handler(({ context: { db } }) => passThroughColumnsSetting.read(db) ?? []),

  /** Returns the questions that stopped the last drop. */
  listValueQuestions: studyProcedure.handler(({ context: { db } }) => valueQuestionsSetting.read(db) ?? []),

  listValueAnswers: studyProcedure.handler(({ context: { db } }) =>
    (valueAnswersSetting.read(db) ?? []).map((answer) => ({ ...answer, title: getFieldTitle(answer.field) })),
  ),

  /** The next drop that has `value` asks about it again. */
  forgetValue: studyProcedure.input(z.string()).handler(({ input: value, context: { study, db } }) => {
    deleteValueAnswers(db, value);
    appendAuditEntry(study, "recode", "forgot an answer");
  }),
};
