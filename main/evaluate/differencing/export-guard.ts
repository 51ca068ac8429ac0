// Stops an export from which, with an earlier one, a count of 1 to 10 patients follows by subtraction.
import { UserError } from "../../lib/errors.ts";
import { formatCount, formatList } from "../../lib/format.ts";
import type { Database } from "../../storage/study.ts";
import { isSyntheticStudy } from "../../storage/synthetic-data-repository.ts";
import type { CountGroup } from "./count-groups.ts";
import {
  type ExportCounts,
  insertReportCounts,
  iterateExportedCounts,
  listModelCounts,
  markExported,
  type ModelPart,
  withdrawExport,
} from "./export-counts-repository.ts";
import type { DifferencingOptions } from "./options.ts";
import { createDifferenceFinder, type SmallDifference } from "./small-differences.ts";

/** What a shareable file discloses: a report's own counts, parts of a frozen model, or both. */
export interface PlannedExport {
  report?: ExportCounts;
  model?: { uuid: string; parts: ModelPart[] };
}

interface ExportConflict extends SmallDifference {
  id: number;
  description: string;
}

const REMEDY_TEXTS = {
  capacity: "export at the earlier follow-up capacity",
  omitBreakdowns: "export without the subgroups and exclusion reasons (--omit-breakdowns)",
};

function createConflictError(conflicts: ExportConflict[], isFrozen: (group: CountGroup) => boolean): UserError {
  const { group, patientCount, description } = conflicts.at(-1)!;
  const otherDescriptions = new Set(conflicts.map((conflict) => conflict.description));
  otherDescriptions.delete(description);
  const others = otherDescriptions.size > 0 ? ` The same holds for ${formatList(otherDescriptions)}.` : "";
  const alternative = isFrozen(group)
    ? "Otherwise export a newer model: the stays behind this one never change."
    : `Otherwise ${group.remedy ? `${REMEDY_TEXTS[group.remedy]}, or ` : ""}wait for more data.`;
  const subject = conflicts.length > 1 ? "those exports" : "that export";
  return new UserError(
    "needs_decision",
    `This export differs by ${formatCount(patientCount, "patient")} from ${description}, in the ${group.name}. ` +
      `Subtracting one from the other would reveal facts about so few patients.${others} Nothing was written. ` +
      `If ${subject} never left the site and never will, confirm it (--earlier-not-shared). ${alternative}`,
  );
}

/**
 * Throws `needs_decision` if `plan` conflicts with an earlier export, unless the user has confirmed that those never left
 * the site. Returns the function that records the export: call it once the file is written. Synthetic data is exempt.
 */
export function guardExport(db: Database, plan: PlannedExport, { earlierNotShared }: DifferencingOptions): () => void {
  if (isSyntheticStudy(db)) return () => {};
  const { report, model } = plan;
  const modelCounts = model ? listModelCounts(db, model.uuid, model.parts) : [];
  const countsList = [...(report ? [report] : []), ...modelCounts];
  const findDifference = createDifferenceFinder(countsList.flatMap(({ groups }) => groups));
  const conflicts = iterateExportedCounts(db)
    .filter(({ id }) => !modelCounts.some((counts) => counts.id === id))
    .flatMap(({ id, title, date, groups }): ExportConflict[] => {
      const difference = findDifference(groups);
      return difference ? [{ ...difference, id, description: `${title} that was exported on ${date}` }] : [];
    })
    .toArray();
  if (conflicts.length > 0 && !earlierNotShared) {
    const frozenGroups = model?.parts.includes("monitoring") ? [] : modelCounts.flatMap(({ groups }) => groups);
    throw createConflictError(conflicts, (group) => frozenGroups.includes(group));
  }
  return db.transaction(() => {
    for (const { id } of conflicts) withdrawExport(db, id);
    for (const { id } of modelCounts) markExported(db, id);
    if (report) insertReportCounts(db, report);
  });
}
