import * as fc from "fast-check";
import { expect, test } from "vitest";
import type { DatedStay } from "../../main/cohort/episodes.ts";
import { labelStays } from "../../main/cohort/labels.ts";
import { formatEpochDay, toEpochDay } from "../../main/lib/calendar.ts";
import { readCsv, requireSharedPath } from "../support/prerequisites.ts";
import { StageRunner } from "../support/stage-runner.ts";

test.for<[string, string]>([
  ["reference/labels/admissions.csv", "reference/labels/expected.csv"],
  ["data/mimic-iv-demo/admissions.csv.gz", "reference/labels/expected-mimic-iv-demo.csv"],
])("%s gets the reference labels", async ([inputPath, expectedPath], { skip }) => {
  const stages = await StageRunner.createWithImport(requireSharedPath(skip, inputPath));
  await stages.buildCohort();
  const rows = stages.exportRows("cohort").map(({ encounter_id, label, excluded }) => ({
    encounter_id,
    label: String(label ?? ""),
    excluded: excluded === "no_note" ? "" : excluded,
  }));
  expect(rows).toEqual(readCsv(requireSharedPath(skip, expectedPath)));
});

const getStartDay = (stay: DatedStay) => toEpochDay(stay.admitted);
const getEndDay = (stay: DatedStay) => (stay.discharged ? toEpochDay(stay.discharged) : Infinity);
const getSortKey = (stay: DatedStay) => `${stay.discharged ?? "9999"} ${stay.admitted} ${stay.encounter_id}`;
const hasOverlap = (a: DatedStay, b: DatedStay) => getStartDay(a) <= getEndDay(b) && getStartDay(b) <= getEndDay(a);

/** A brute-force version of the standard rule, in which an episode is a connected component of overlapping stays. */
function computeReferenceOutcome(
  indexStay: DatedStay,
  allStays: DatedStay[],
  windowDays: number,
  dataEndDay: number,
): string | number {
  const patientStays = allStays.filter(({ patient_id }) => patient_id === indexStay.patient_id);
  const validStays = patientStays.filter((stay) =>
    stay.discharged
      ? getEndDay(stay) >= getStartDay(stay)
      : !patientStays.some((otherStay) => getStartDay(otherStay) > getStartDay(stay)),
  );
  if (!validStays.includes(indexStay)) return "invalid_dates";
  const episode = new Set([indexStay]);
  for (const episodeStay of episode)
    for (const stay of validStays) if (hasOverlap(stay, episodeStay)) episode.add(stay);
  if ([...episode].some((stay) => getSortKey(stay) > getSortKey(indexStay))) return "transfer";
  if (!indexStay.discharged) return "still_admitted";
  const dischargeDay = getEndDay(indexStay);
  if (validStays.some((stay) => stay.died && getStartDay(stay) <= dischargeDay)) return "died_in_hospital";
  if (dischargeDay + windowDays > dataEndDay) return "short_follow_up";
  const readmissions = patientStays.filter(
    (stay) => getStartDay(stay) > dischargeDay && getStartDay(stay) <= dischargeDay + windowDays,
  );
  if (readmissions.some((stay) => validStays.includes(stay))) return 1;
  return readmissions.length > 0 ? "doubtful_return" : 0;
}

test("the standard rule matches a brute-force implementation on random stays", async () => {
  const dataEnd = 95;
  const stayArbitrary = fc.record({
    patientId: fc.constantFrom("a", "b"),
    startDay: fc.integer({ min: 0, max: 80 }),
    lengthOfStay: fc.option(fc.integer({ min: -2, max: 12 }), { freq: 10 }),
    died: fc.integer({ min: 0, max: 12 }).map((value) => Number(value === 7)),
  });
  await fc.assert(
    fc.property(fc.array(stayArbitrary, { maxLength: 12 }), fc.integer({ min: 1, max: 30 }), (records, window) => {
      const stays = records.map(({ patientId, startDay, lengthOfStay, died }, index) => ({
        encounter_id: `e${index + 10}`,
        patient_id: patientId,
        admitted: formatEpochDay(startDay),
        discharged: lengthOfStay === null ? null : formatEpochDay(startDay + lengthOfStay),
        died,
      }));
      const outcomes = [...labelStays(stays, { window, dataEnd }).values()];
      expect(outcomes.map(({ label, excluded }) => excluded ?? label)).toEqual(
        stays.map((stay) => computeReferenceOutcome(stay, stays, window, dataEnd)),
      );
    }),
    { numRuns: 1000 },
  );
});
