// Decides what an exported monitoring report may show, and closes the periods that it shows for the first time.
import { min } from "simple-statistics";
import { insertModelCounts, listModelCounts } from "../../evaluate/differencing/export-counts-repository.ts";
import { guardExport } from "../../evaluate/differencing/export-guard.ts";
import { filterReadmitted } from "../../evaluate/evaluation-sample.ts";
import type { Database } from "../../storage/study.ts";
import type { MonitorOptions } from "../evaluation-options.ts";
import { type ClosedSpan, closePeriods, computeSpan, listTotalCountGroups, type NewSpan } from "./closed-periods.ts";
import { type DatedSpan, insertClosedSpan, listClosedSpans } from "./closed-span-repository.ts";
import type { MonitoringRun } from "./monitor.ts";
import { getCalendarPeriod, getPeriodLastDay } from "./periods.ts";

export interface MonitoringExportPlan {
  /** In chronological order. */
  spans: ClosedSpan[];
  /** False if the data has no end date, so that `spans` covers all stays and can change. */
  isClosed: boolean;
  /** Whether the study now has other stays or outcomes for `spans` than they show. */
  hasChangedSinceClosing: boolean;
  /** The first period that would close but for a coverage gap. It stays open, as do all later periods. */
  blockedPeriod: string | null;
  /** Call it once the files are written. */
  recordExport: () => void;
}

function getTitle({ model }: MonitoringRun): string {
  return `the monitoring report of ${model.name}`;
}

/** Without an end of the data no period ever closes, so the report shows all stays and relies on the differencing guard. */
function planOpenEndedExport(db: Database, run: MonitoringRun, options: MonitorOptions): MonitoringExportPlan {
  const newSpan = computeSpan(run, () => true, options);
  const report = { title: getTitle(run), groups: newSpan?.countGroups ?? [] };
  return {
    spans: newSpan ? [newSpan.span] : [],
    isClosed: false,
    hasChangedSinceClosing: false,
    blockedPeriod: null,
    recordExport: guardExport(db, { report }, options),
  };
}

/** Returns the first unexported discharge day with an outcome that a coverage gap withholds, or Infinity if there is none. */
function findFirstWithheldDay({ withheldDischargeDays }: MonitoringRun, lastExportedDay = -Infinity): number {
  return min([Infinity, ...withheldDischargeDays.filter((day) => day > lastExportedDay)]);
}

function storeNewSpan(db: Database, run: MonitoringRun, newSpan: NewSpan & DatedSpan): void {
  const { uuid } = run.model;
  const earlierGroups = listModelCounts(db, uuid, ["monitoring"]).map(({ groups }) => groups);
  const totalGroups = earlierGroups.length > 0 ? listTotalCountGroups([...earlierGroups, newSpan.countGroups]) : [];
  insertClosedSpan(db, uuid, newSpan);
  insertModelCounts(db, uuid, "monitoring", { title: getTitle(run), groups: [...newSpan.countGroups, ...totalGroups] });
}

/** Throws as `guardExport` does, and then closes no period. */
export function planMonitoringExport(db: Database, run: MonitoringRun, options: MonitorOptions): MonitoringExportPlan {
  const { model, predictions, lastClosedDay } = run;
  if (lastClosedDay === null || !Number.isFinite(lastClosedDay)) return planOpenEndedExport(db, run, options);
  const { recordExport, blockedPeriod } = db
    .transaction(() => {
      const lastExportedDay = listClosedSpans(db, model.uuid).at(-1)?.lastDay;
      // A closed period never changes, so a stay that has no outcome when its period closes reaches no export.
      const withheldDay = options.skipGaps ? Infinity : findFirstWithheldDay(run, lastExportedDay);
      const newSpan = closePeriods(run, lastExportedDay, Math.min(lastClosedDay, withheldDay - 1), options);
      if (newSpan) storeNewSpan(db, run, newSpan);
      const isBlocked = withheldDay <= lastClosedDay && getPeriodLastDay(withheldDay, options.by) <= lastClosedDay;
      return {
        recordExport: guardExport(db, { model: { uuid: model.uuid, parts: ["monitoring"] } }, options),
        blockedPeriod: isBlocked ? getCalendarPeriod(withheldDay, options.by) : null,
      };
    })
    .immediate();
  const datedSpans = listClosedSpans(db, model.uuid);
  const hasChangedSinceClosing = datedSpans.some(({ span, lastDay }, index) => {
    const previousLastDay = datedSpans[index - 1]?.lastDay ?? -Infinity;
    const stays = predictions.filter(
      ({ dischargeDay: day }) => day !== null && day > previousLastDay && day <= lastDay,
    );
    const { stayCount, readmissionCount } = span.figures.overall;
    return stays.length !== stayCount || filterReadmitted(stays).length !== readmissionCount;
  });
  const spans = datedSpans.map(({ span }) => span);
  return { spans, isClosed: true, hasChangedSinceClosing, blockedPeriod, recordExport };
}
