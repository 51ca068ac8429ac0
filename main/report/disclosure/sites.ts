// Decides which sites are reported separately, and which of their counts are published.
import type { Split } from "../../cohort/rules.ts";
import { countPatients, type DisclosedCount, type DisclosureControl } from "../../evaluate/disclosure.ts";
import type { IncludedNote } from "../../evaluate/evaluation-repository.ts";
import { filterReadmitted } from "../../evaluate/evaluation-sample.ts";
import { compareStrings } from "../../lib/compare-strings.ts";

// Both names appear in results.json as a `site`.
const MERGED_SITES_NAME = "Smaller sites together";
/** A site of a few patients may be a data error, such as a person's name in the site column, so it is never named. */
const UNNAMED_SITES_NAME = "Unnamed small sites";

/** All but `patientCount` count notes. */
export interface DisclosedSiteCounts {
  site: string;
  trainCount: DisclosedCount;
  devCount: DisclosedCount;
  testCount: DisclosedCount;
  noteCount: number;
  patientCount: DisclosedCount;
  readmissionCount: DisclosedCount;
  testReadmissionCount: DisclosedCount;
}

/** One site, or several that are reported as one. */
export interface SiteGroup {
  counts: DisclosedSiteCounts;
  notes: IncludedNote[];
  /** The sites' names in the data. */
  memberSites: string[];
  /** The members that are large enough to be named. */
  nameableSites: string[];
}

export interface SiteGrouping {
  groups: SiteGroup[];
  /** The notes of sites that are a small cell even when merged. They are reported as excluded. */
  suppressedNotes: IncludedNote[];
}

interface SiteNotes {
  site: string;
  notes: IncludedNote[];
}

/** Every published count, and every difference of two, is a union of cells that are not small. */
function discloseSiteCounts({ site, notes }: SiteNotes, disclosure: DisclosureControl): DisclosedSiteCounts {
  const filterSplit = (split: Split) => notes.filter((note) => note.split === split);
  const train = filterSplit("train");
  const dev = filterSplit("dev");
  const test = filterSplit("test");
  const trainAndDev = [...train, ...dev];
  const canReportTestCount = !disclosure.hasSmallCell(trainAndDev, test);
  const canReportTrainAndDevCounts = canReportTestCount && !disclosure.hasSmallCell(train, dev);
  const canReportTestOutcomes = canReportTestCount && disclosure.canReportMetrics(test);
  const canReportOutcomes =
    disclosure.canReportMetrics(notes) && (!canReportTestOutcomes || disclosure.canReportMetrics(trainAndDev));
  // The note count minus the patient count is a fact about just the patients with several stays.
  const notesByPatient = Map.groupBy(notes, ({ patient_id }) => patient_id);
  const repeatPatientNotes = [...notesByPatient.values()].filter(({ length }) => length > 1).flat();
  return {
    site,
    trainCount: canReportTrainAndDevCounts ? train.length : null,
    devCount: canReportTrainAndDevCounts ? dev.length : null,
    testCount: canReportTestCount ? test.length : null,
    noteCount: notes.length,
    patientCount: disclosure.hasSmallCell(repeatPatientNotes) ? null : countPatients(notes),
    readmissionCount: canReportOutcomes ? filterReadmitted(notes).length : null,
    testReadmissionCount: canReportTestOutcomes ? filterReadmitted(test).length : null,
  };
}

function createSiteGroup(name: string, members: SiteNotes[], disclosure: DisclosureControl): SiteGroup {
  const notes = members.flatMap((member) => member.notes);
  return {
    counts: discloseSiteCounts({ site: name, notes }, disclosure),
    notes,
    memberSites: members.map(({ site }) => site),
    nameableSites: members.filter((member) => !disclosure.hasSmallCell(member.notes)).map(({ site }) => site),
  };
}

/**
 * Merges the `evaluatedSites` whose test outcomes cannot be reported separately, if their union's can. Of the other
 * sites, those that are a small cell form one unnamed group.
 */
export function groupSites(
  notes: IncludedNote[],
  evaluatedSites: Set<string>,
  disclosure: DisclosureControl,
): SiteGrouping {
  const notesBySite = Map.groupBy(notes, ({ site }) => site);
  const sites = Array.from(notesBySite, ([site, siteNotes]): SiteNotes => ({ site, notes: siteNotes }));
  sites.sort((a, b) => compareStrings(a.site, b.site));

  const unreportableSites = sites.filter(
    (member) => evaluatedSites.has(member.site) && discloseSiteCounts(member, disclosure).testReadmissionCount === null,
  );
  const mergedGroup = createSiteGroup(MERGED_SITES_NAME, unreportableSites, disclosure);
  const shouldMerge = unreportableSites.length > 1 && mergedGroup.counts.testReadmissionCount !== null;
  const unmergedSites = shouldMerge ? sites.filter((member) => !unreportableSites.includes(member)) : sites;

  const groups = unmergedSites
    .filter((member) => !disclosure.hasSmallCell(member.notes))
    .map((member) => createSiteGroup(member.site, [member], disclosure));
  if (shouldMerge) groups.push(mergedGroup);

  const smallSites = unmergedSites.filter((member) => disclosure.hasSmallCell(member.notes));
  const unnamedGroup = createSiteGroup(UNNAMED_SITES_NAME, smallSites, disclosure);
  if (smallSites.length === 0 || disclosure.hasSmallCell(unnamedGroup.notes))
    return { groups, suppressedNotes: unnamedGroup.notes };
  return { groups: [...groups, unnamedGroup], suppressedNotes: [] };
}
