// Disclosure control for the refitted models of the temporal, cross-site and late-note analyses.
import type { DisclosureControl, RoundedOutcomeCounts } from "../../evaluate/disclosure.ts";
import { MIN_CELL_SIZE } from "../../evaluate/disclosure.ts";
import type { RefitDesign, RefitResult } from "../../evaluate/refit.ts";
import { roundEstimate } from "./rounded-estimates.ts";
import type { SiteGrouping } from "./sites.ts";

export interface DisclosedRefit extends Omit<RefitResult, "cells"> {
  /** Null if a class is too small to round. */
  counts: RoundedOutcomeCounts | null;
}

export function findRefit(
  refits: DisclosedRefit[],
  design: RefitDesign,
  site: string | null,
): DisclosedRefit | undefined {
  return refits.find((refit) => refit.design === design && refit.site === site);
}

/**
 * A site's results need its test results to be published. Those of all sites together need every site's, because
 * subtraction would otherwise give the missing ones.
 */
export function discloseRefits(
  refits: RefitResult[],
  { groups, suppressedNotes }: SiteGrouping,
  disclosure: DisclosureControl,
): DisclosedRefit[] {
  const reportedGroups = groups.filter(({ counts }) => counts.testReadmissionCount !== null);
  const isPublished = (site: string | null) =>
    site === null
      ? reportedGroups.length === groups.length && suppressedNotes.length === 0
      : reportedGroups.some(({ counts }) => counts.site === site);
  return refits.flatMap(({ design, site, cells, history, joint }): DisclosedRefit[] => {
    const smallerClassSize = Math.min(cells.positives.patientCount, cells.negatives.patientCount);
    if (!isPublished(site) || (disclosure.isEnabled && smallerClassSize < MIN_CELL_SIZE)) return [];
    return [
      {
        design,
        site,
        counts: disclosure.roundOutcomeCounts(cells),
        history: history && roundEstimate(history),
        joint: joint && roundEstimate(joint),
      },
    ];
  });
}
