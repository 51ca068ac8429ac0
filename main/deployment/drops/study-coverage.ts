// Computes a study's coverage from its imports, its drops and the dates that the user has confirmed.
import { cohortOverviewSetting } from "../../cohort/cohort-repository.ts";
import { toOptionalString } from "../../ingest/records/record-fields.ts";
import { dataRevisionSetting } from "../../ingest/repositories/record-repository.ts";
import { toEpochDay } from "../../lib/calendar.ts";
import { defineCachedSetting } from "../../storage/derived-setting.ts";
import { defineSetting } from "../../storage/setting-repository.ts";
import type { Database } from "../../storage/study.ts";
import { computeCoverage, type Coverage } from "./coverage.ts";
import { type CoveredRange, inferCoveredRanges, type StayDays } from "./covered-ranges.ts";
import { type DropRecord, isInpatientStay, type NewDrop } from "./drop-record.ts";
import { listDrops, loadDroppedStayDays, loadImportedStayDays } from "./drop-repository.ts";
import { admissionCoverageSerializer, coveredRangesSerializer } from "./drop-serializers.ts";
import type { ConfirmedDates } from "./options.ts";

/** The dates for which the user has stated that no admission is missing, as when a ward was closed. */
export const confirmedRangesSetting = defineSetting("confirmed coverage", coveredRangesSerializer);

/** A data end of "none" declares that each patient's dates are shifted, so that they say nothing about coverage. */
function hasShiftedDates(db: Database): boolean {
  return cohortOverviewSetting.read(db)?.rules.dataEnd === "none";
}

/** Returns the days of the inpatient stays among `records`, by encounter id. */
export function getStayDays(records: DropRecord[]): Map<string, StayDays> {
  return new Map(
    records.filter(isInpatientStay).map(({ key, fields }) => {
      const discharged = toOptionalString(fields?.discharged);
      const dischargeDay = discharged ? toEpochDay(discharged) : null;
      return [
        key,
        { admissionDay: toEpochDay(String(fields?.admitted)), dischargeDay, site: toOptionalString(fields?.site) },
      ];
    }),
  );
}

/** Returns the coverage that the study would have with `newDrop`. It is null if the study has no usable dates. */
export function computeStudyCoverage(db: Database, newDrop?: NewDrop): Coverage | null {
  if (hasShiftedDates(db)) return null;
  const correctedNumber = newDrop?.correctedNumber;
  const stayDays = loadImportedStayDays(db);
  const ranges = [
    ...inferCoveredRanges([...stayDays.values()]),
    ...listDrops(db).flatMap((drop) => (drop.number === correctedNumber ? [] : drop.ranges)),
    ...(newDrop?.ranges ?? []),
  ];
  for (const [encounterId, days] of [
    ...loadDroppedStayDays(db, correctedNumber),
    ...getStayDays(newDrop?.records ?? []),
  ])
    if (days.dischargeDay !== null || !stayDays.has(encounterId)) stayDays.set(encounterId, days);
  return computeCoverage(ranges, [...stayDays.values()], confirmedRangesSetting.read(db));
}

export const admissionCoverageCache = defineCachedSetting(
  "admission coverage",
  admissionCoverageSerializer,
  (db) => ({
    data: dataRevisionSetting.read(db),
    drops: listDrops(db).map(({ number }) => number),
    confirmed: coveredRangesSerializer.serialize(confirmedRangesSetting.read(db) ?? []),
    shifted: hasShiftedDates(db),
  }),
  (db) => ({ coverage: computeStudyCoverage(db) }),
);

/** Records that the study lacks no discharge of these dates, which closes a gap between them. */
export function confirmCoverage(db: Database, { from, to }: ConfirmedDates): void {
  const range: CoveredRange = {
    firstDay: toEpochDay(from),
    lastDay: toEpochDay(to),
    basis: "discharge",
    hasCurrentPatients: false,
  };
  confirmedRangesSetting.write(db, [...(confirmedRangesSetting.read(db) ?? []), range]);
}
