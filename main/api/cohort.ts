import { z } from "zod";
import {
  cohortOverviewSetting,
  findReadmittedPatientId,
  getCurrentCohort,
  listTimelineStays,
} from "../cohort/cohort-repository.ts";
import { findPatientIds } from "../cohort/id-lookup.ts";
import { listPassageExcerpts } from "../cohort/leakage/excerpts.ts";
import { passageSummarySetting } from "../cohort/leakage/leakage-repository.ts";
import type { CohortSiteCounts } from "../cohort/overview.ts";
import { CohortRules } from "../cohort/rules.ts";
import { UserError } from "../lib/errors.ts";
import { hashToFraction } from "../lib/hash.ts";
import { buildCohortTable } from "../report/sections/cohort.ts";
import { formatNoteReferences } from "../storage/audit-note-references.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import { studyProcedure } from "./procedure.ts";

const DEFAULT_PAGE_SIZE = 5;

function toCohortTableRow({ site, patientCount, train, dev, test, total }: CohortSiteCounts) {
  return {
    site,
    patientCount,
    trainCount: train.noteCount,
    devCount: dev.noteCount,
    testCount: test.noteCount,
    noteCount: total.noteCount,
    readmissionCount: total.positiveCount,
    testReadmissionCount: test.positiveCount,
  };
}

export const cohortRouter = {
  /** Returns one patient's stays, for a manual check of the labels. With a blank `id`, `seed` picks a readmitted patient. */
  getPatientTimeline: studyProcedure
    .input(z.object({ id: z.string(), seed: z.int() }))
    .handler(({ input, context: { db } }) => {
      const query = input.id.trim();
      const match = query ? findPatientIds(db, query)[0] : findReadmittedPatientId(db, hashToFraction(input.seed));
      const id = match ?? query;
      return { id, stays: listTimelineStays(db, id) };
    }),

  /** Returns the user's passage groups, and the others that match at least one eligible note. */
  listExcludedText: studyProcedure.handler(({ context: { db } }) => {
    const summary = getCurrentCohort(db)?.leakageCounts && passageSummarySetting.read(db);
    if (!summary) {
      throw new UserError(
        "failed_precondition",
        "The notes are checked for label leakage and boilerplate when the cohort is built. Build the cohort first.",
      );
    }
    return summary.groups.filter(({ source, noteCount }) => noteCount > 0 || source === "user");
  }),

  /** Returns one page of a group's passages, and records the access in the audit log. Pages count from 0. */
  listPassages: studyProcedure
    .input(z.object({ group: z.string(), page: z.int().min(0), pageSize: z.int().min(1).default(DEFAULT_PAGE_SIZE) }))
    .handler(({ input: { group, page, pageSize }, context: { study, db } }) => {
      const excerpts = listPassageExcerpts(db, group, page * pageSize, pageSize + 1);
      const rows = excerpts.slice(0, pageSize);
      const noteIds = rows.map(({ note_id }) => note_id);
      appendAuditEntry(study, "view", `passages of notes ${formatNoteReferences(db, noteIds)}`);
      return { rows, hasMore: excerpts.length > pageSize };
    }),

  /** Returns the last build, even if it is stale, and its rules. Without a build, the rules are the defaults. */
  getOverview: studyProcedure.handler(({ context: { db } }) => {
    const overview = cohortOverviewSetting.read(db);
    return {
      rules: overview?.rules ?? CohortRules.parse({}),
      built: overview && { ...overview, table: buildCohortTable(overview.sites.map(toCohortTableRow)) },
    };
  }),
};
