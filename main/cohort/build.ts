// Builds and stores the cohort: assemble it, scan its notes, redact the excluded text, run the checks, and save.
import { replaceAmbiguousLinks } from "../ingest/repositories/issue-repository.ts";
import { dataRevisionSetting } from "../ingest/repositories/record-repository.ts";
import { UserError } from "../lib/errors.ts";
import type { ProgressReporter } from "../lib/progress.ts";
import type { InputHashes } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { type AssembledCohort, assembleCohort, type EligibleRow, type InpatientStay, isEligible } from "./assemble.ts";
import { computeCohortCounts, countLabels } from "./cohort-counts.ts";
import {
  cohortOverviewSetting,
  deleteCohortRows,
  getCurrentCohort,
  outcomeChosenSetting,
  replaceCohortRows,
} from "./cohort-repository.ts";
import { checkDataQuality } from "./data-quality.ts";
import { type BoilerplateFindings, findBoilerplate } from "./excluded-text/boilerplate.ts";
import { redactCohortNotes } from "./excluded-text/cohort-redaction.ts";
import { deleteUnmatchedUserGroups, findIncludedGroupIds, resolveUserGroups } from "./excluded-text/user-exclusions.ts";
import { createLeakageReport, type LeakageReport } from "./leakage/describe.ts";
import { detectLeakage, fitLeakageSearch } from "./leakage/detection.ts";
import { boilerplateSearchSetting, fittedSearchSetting, passageSummarySetting } from "./leakage/leakage-repository.ts";
import type { PassageGroup } from "./leakage/redaction-policy.ts";
import type { FittedLeakageSearch } from "./leakage/search.ts";
import { findNearDuplicates } from "./near-duplicates.ts";
import { NoteScanner } from "./note-scanner.ts";
import { type CohortOptions, resolveRules } from "./options.ts";
import type { CohortOverview } from "./overview.ts";
import { assertFewPlannedReadmissions } from "./planned-readmissions.ts";
import { CohortRules } from "./rules.ts";
import { validateSiteColumn } from "./site-validation.ts";
import { listInpatientStays, listNoteMetadata, listUnresolvedEncounters } from "./source-record-repository.ts";
import { findSplitError } from "./splits.ts";

/** The state of a build before its notes are scanned. */
interface PreparedBuild {
  rules: CohortRules;
  isOutcomeChosen: boolean;
  inputHashes: InputHashes;
  cohort: AssembledCohort;
  eligibleRows: EligibleRow[];
  stays: InpatientStay[];
  rejectedStayCount: number;
  countsByRule: CohortOverview["countsByRule"];
  userGroups: PassageGroup[];
  boilerplate: BoilerplateFindings;
  search: FittedLeakageSearch;
  scanner: NoteScanner;
}

export interface CohortBuildResult extends Pick<
  CohortOverview,
  | "rules"
  | "labelSource"
  | "exclusions"
  | "sites"
  | "countsByRule"
  | "splitError"
  | "findings"
  | "boilerplateSaving"
  | "userRedactedNoteCount"
> {
  leakage: LeakageReport;
}

const READMISSION_RULES = CohortRules.shape.rule.unwrap().options;

/** With `canAsk`, throws a `needs_decision` error before anything is stored if the user must choose the outcome. */
function prepareBuild(db: Database, options: CohortOptions, canAsk: boolean): PreparedBuild {
  const rules = resolveRules(cohortOverviewSetting.read(db)?.rules, options);
  rules.keepPassages = [...new Set([...rules.keepPassages, ...findIncludedGroupIds(db, options.include ?? [])])];
  const isOutcomeChosen =
    options.outcome !== undefined || (!options.defaults && outcomeChosenSetting.read(db) === true);
  const inputHashes = cohortOverviewSetting.hashInputs(db);
  if (dataRevisionSetting.read(db) === undefined)
    throw new UserError("failed_precondition", "The study is empty. Import notes or admissions first.");
  const stays = listInpatientStays(db);
  const notes = listNoteMetadata(db);
  const { unresolvedEncounters, rejectedStayCount } = listUnresolvedEncounters(db);
  const cohort = assembleCohort(stays, notes, rules, unresolvedEncounters);
  validateSiteColumn(
    cohort.rows,
    "Import the files again with another column as the site, or count all sites as one (--pooled).",
  );
  if (canAsk && !isOutcomeChosen && rules.outcome === "any") assertFewPlannedReadmissions(cohort, stays);
  const countsByRule = (cohort.labelSource === "derived" ? READMISSION_RULES : []).map((rule) => {
    const { rows } =
      rule === rules.rule ? cohort : assembleCohort(stays, notes, { ...rules, rule }, unresolvedEncounters);
    return { rule, ...countLabels(rows.filter(isEligible)) };
  });
  const eligibleRows = cohort.rows.filter(isEligible);
  const userGroups = resolveUserGroups(db, eligibleRows, options);
  const boilerplate = findBoilerplate(db, eligibleRows, rules);
  const search = fitLeakageSearch(db, eligibleRows);
  const scanner = new NoteScanner(db, eligibleRows, search);
  return {
    rules,
    isOutcomeChosen,
    inputHashes,
    cohort,
    eligibleRows,
    stays,
    rejectedStayCount,
    countsByRule,
    userGroups,
    boilerplate,
    search,
    scanner,
  };
}

/** Returns the dev and test rows whose note has a near-duplicate in an earlier split. */
function findCrossSplitDuplicates(rows: EligibleRow[], scanner: NoteScanner): EligibleRow[] {
  const entries = rows.map((row) => ({ row, signature: scanner.getSignature(row) }));
  const { train = [], dev = [], test = [] } = Object.groupBy(entries, ({ row }) => String(row.split));
  return [...findNearDuplicates(dev, train), ...findNearDuplicates(test, [...train, ...dev])].map(({ row }) => row);
}

function saveAmbiguousLinks(db: Database, { links, labelSource }: AssembledCohort): void {
  // With imported labels, an ambiguous note is used without a stay.
  const issues = (labelSource === "derived" ? links.ambiguous : []).map(({ note, stays }) => {
    const encounterIds = stays.map(({ encounter_id }) => encounter_id).join(", ");
    const reason = `The link is ambiguous: by patient and date, the note matches several stays, such as ${encounterIds}. Give it an encounter id.`;
    return { noteId: note.note_id, reason };
  });
  replaceAmbiguousLinks(db, issues);
}

/** Requires that the scanner has scanned every eligible row. */
function finishBuild(db: Database, build: PreparedBuild): CohortOverview {
  const { rules, cohort, eligibleRows, stays, rejectedStayCount, search, scanner } = build;
  return db.transaction(() => {
    // Redaction replaces a row's text, so the scanner is read first.
    const nearDuplicates = findCrossSplitDuplicates(eligibleRows, scanner);
    const passagesByRow = new Map(eligibleRows.map((row) => [row, scanner.getPassages(row)]));
    const leakage = detectLeakage(passagesByRow, rules, search, cohort.labelSource === "derived");
    const redaction = redactCohortNotes(db, eligibleRows, leakage, [...build.userGroups, ...build.boilerplate.groups]);
    const overview: CohortOverview = {
      ...computeCohortCounts(cohort.rows),
      rules,
      labelSource: cohort.labelSource,
      splitMethod: cohort.splitMethod,
      dataEnd: cohort.dataEnd,
      countsByRule: build.countsByRule,
      splitError: findSplitError(eligibleRows),
      findings: checkDataQuality({ cohort, stays, rules, nearDuplicates, rejectedStayCount }),
      boilerplateSaving: build.boilerplate.saving,
      ...redaction,
    };
    replaceCohortRows(db, cohort.rows);
    saveAmbiguousLinks(db, cohort);
    cohortOverviewSetting.write(db, overview, build.inputHashes);
    outcomeChosenSetting.write(db, build.isOutcomeChosen);
    return overview;
  })();
}

/** The searches cache phrases and passages of the notes. */
function deleteSearches(db: Database): void {
  fittedSearchSetting.remove(db);
  boilerplateSearchSetting.remove(db);
}

function deleteCohort(db: Database): void {
  deleteCohortRows(db);
  cohortOverviewSetting.remove(db);
  outcomeChosenSetting.remove(db);
  passageSummarySetting.remove(db);
  deleteSearches(db);
  replaceAmbiguousLinks(db, []);
}

/** Builds the cohort under the study's rules as `options` change them, and replaces the stored one. */
export async function buildCohort(
  db: Database,
  options: CohortOptions,
  progress: ProgressReporter,
): Promise<CohortBuildResult> {
  progress.startPhase("Building the cohort", 0);
  const build = prepareBuild(db, options, true);
  await build.scanner.scanMissingInParallel(progress);
  progress.startPhase("Saving the cohort", 0);
  const overview = finishBuild(db, build);
  return {
    rules: overview.rules,
    labelSource: overview.labelSource,
    exclusions: overview.exclusions,
    sites: overview.sites,
    countsByRule: overview.countsByRule,
    splitError: overview.splitError,
    boilerplateSaving: overview.boilerplateSaving,
    userRedactedNoteCount: overview.userRedactedNoteCount,
    // A job's result names no note.
    findings: overview.findings.map((finding) => ({ ...finding, exampleNoteIds: [] })),
    leakage: createLeakageReport(overview, passageSummarySetting.read(db)),
  };
}

function rebuildCohort(db: Database, canAsk: boolean): CohortOverview {
  const build = prepareBuild(db, {}, canAsk);
  build.scanner.scanMissing();
  return finishBuild(db, build);
}

/** Returns the current cohort. A stale one is rebuilt under its rules, and a missing one under the default rules. */
export function ensureCurrentCohort(db: Database): CohortOverview {
  return getCurrentCohort(db) ?? rebuildCohort(db, true);
}

/** Rebuilds the cohort without a removed patient, or deletes it if it can no longer be built. */
export function rebuildCohortAfterRemoval(db: Database): void {
  try {
    // An interrupted first build may have stored phrases from the patient's notes.
    if (!cohortOverviewSetting.read(db)) return deleteSearches(db);
    if (!getCurrentCohort(db)) rebuildCohort(db, false);
    deleteUnmatchedUserGroups(db);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    deleteCohort(db);
  }
}

/**
 * Call it before summarizing a study without a cohort. Training would build one under the default rules, so this builds
 * it now if it redacts any note. Returns null, and leaves no cohort, if it redacts nothing or cannot be built.
 */
export function buildCohortIfRedactionNeeded(db: Database): LeakageReport | null {
  try {
    return db.transaction(() => {
      const report = createLeakageReport(ensureCurrentCohort(db), passageSummarySetting.read(db));
      if (report.redactedNoteCount > 0) return report;
      deleteCohort(db);
      return null;
    })();
  } catch (error) {
    if (error instanceof UserError && error.errorCode !== "needs_decision") return null;
    throw error;
  }
}
