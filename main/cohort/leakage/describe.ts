// The leakage part of a job's result. Job results are logged, so it quotes no note.
import { formatCount, formatList } from "../../lib/format.ts";
import type { CohortOverview } from "../overview.ts";
import { formatLeakageWarning } from "./counts.ts";
import type { RedactionPolicy } from "./redaction-policy.ts";

/** Totals over all sites. */
export interface LeakageReport {
  redactedNoteCount: number;
  retainedNoteCount: number;
  /** Ids in `keepPassages` or `cutPassages` that name no passage group. */
  unknownGroupIds: string[];
}

export function createLeakageReport(
  { leakageCounts, rules }: CohortOverview,
  policy: RedactionPolicy | undefined,
): LeakageReport {
  const sumNoteCounts = (action: "redacted" | "retained") =>
    (leakageCounts ?? []).reduce((sum, siteCounts) => sum + siteCounts[action].noteCount, 0);
  const groupIds = new Set(policy?.groups.map(({ id }) => id));
  return {
    redactedNoteCount: sumNoteCounts("redacted"),
    retainedNoteCount: sumNoteCounts("retained"),
    unknownGroupIds: [...rules.keepPassages, ...rules.cutPassages].filter((id) => !groupIds.has(id)),
  };
}

export function formatLeakageReport(report: LeakageReport): string[] {
  const messages: string[] = [];
  const warning = formatLeakageWarning(
    { redacted: { noteCount: report.redactedNoteCount }, retained: { noteCount: report.retainedNoteCount } },
    ({ noteCount }) => formatCount(noteCount, "note"),
  );
  if (warning) messages.push(`${warning} Review the passages on the Cohort screen or with \`triptych passages\`.`);
  if (report.unknownGroupIds.length > 0) {
    const ids = formatList(report.unknownGroupIds, "disjunction");
    messages.push(`No passage group has the id ${ids}, so that override has no effect.`);
  }
  return messages;
}
