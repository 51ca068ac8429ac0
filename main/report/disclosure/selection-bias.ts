// The warning that stays without a usable note have a different readmission rate, under disclosure control.
import type { LabelCounts } from "../../cohort/overview.ts";
import {
  formatSelectionBias,
  hasSelectionBias,
  NOTE_EXCLUSION_REASONS,
  type NoteExclusionReason,
} from "../../cohort/selection-bias.ts";
import { countOutcomeCells, type DisclosureControl } from "../../evaluate/disclosure.ts";
import type { ExcludedRow } from "../../evaluate/evaluation-repository.ts";
import { filterReadmitted, type PatientOutcome } from "../../evaluate/evaluation-sample.ts";
import type { ReportWarning } from "../warnings.ts";
import type { SiteGroup } from "./sites.ts";

function countLabels(rows: PatientOutcome[]): LabelCounts {
  return { noteCount: rows.length, positiveCount: filterReadmitted(rows).length };
}

/** `excludedRows` are the labeled ones of the sites of `groups`. Returns undefined if there is no bias. */
function describeSelectionBias(
  reason: NoteExclusionReason,
  groups: SiteGroup[],
  excludedRows: ExcludedRow[],
  disclosure: DisclosureControl,
): string | undefined {
  const omittedRows = excludedRows.filter((row) => row.reason === reason);
  const unsummarizedRows = excludedRows.filter((row) => row.reason === "no_summary");
  const eligibleRows = [...groups.flatMap(({ notes }) => notes), ...unsummarizedRows];
  if (disclosure.hasSmallCell(omittedRows) || !hasSelectionBias(countLabels(eligibleRows), countLabels(omittedRows)))
    return undefined;
  const excluded = disclosure.roundOutcomeCounts(countOutcomeCells(omittedRows));
  const included =
    unsummarizedRows.length > 0
      ? disclosure.roundOutcomeCounts(countOutcomeCells(eligibleRows))
      : countLabels(eligibleRows);
  const isRatePublished = groups.every(({ counts }) => counts.readmissionCount !== null);
  return formatSelectionBias(reason, isRatePublished && included && excluded ? { included, excluded } : null);
}

/** A site gets a warning of its own only if the study as a whole has none, because larger sites can dilute its bias. */
export function listSelectionBiasWarnings(
  groups: SiteGroup[],
  excludedRows: ExcludedRow[],
  disclosure: DisclosureControl,
): ReportWarning[] {
  const labeledRows = excludedRows.filter(({ label }) => label !== null);
  const rowsBySite = Map.groupBy(labeledRows, ({ site }) => site);
  return NOTE_EXCLUSION_REASONS.flatMap((reason): ReportWarning[] => {
    const studyText = describeSelectionBias(reason, groups, labeledRows, disclosure);
    if (studyText) return [{ kind: "selection_bias", site: null, text: studyText }];
    return groups.flatMap((group) => {
      const siteRows = group.memberSites.flatMap((site) => rowsBySite.get(site) ?? []);
      const text = describeSelectionBias(reason, [group], siteRows, disclosure);
      return text ? [{ kind: "selection_bias", site: group.counts.site, text }] : [];
    });
  });
}
