// A system that writes a row for each hospital unit or billing month splits one stay into segments with one encounter ID.
import { toEpochDay } from "../../lib/calendar.ts";
import { mergeFields, type RecordFields, toOptionalString } from "./record-fields.ts";

/** The columns that a merged stay takes from its last segment. */
const DISCHARGE_COLUMNS = ["discharged", "unread", "transferred", "on_leave", "against_advice", "site", "label"];

function getEpochDay(segment: RecordFields, column: "admitted" | "discharged"): number | undefined {
  const timestamp = toOptionalString(segment[column]);
  return timestamp ? toEpochDay(timestamp) : undefined;
}

/** A missing date sorts last. */
function getSortKey({ admitted, discharged }: RecordFields): string {
  return `${admitted ?? "9"} ${discharged ?? "9"}`;
}

/** Whether `later` starts on the day on which `earlier` ends or on the next, or at any later time after a leave. */
function isContinuation(earlier: RecordFields, later: RecordFields): boolean {
  const dischargeDay = getEpochDay(earlier, "discharged");
  const admissionDay = getEpochDay(later, "admitted");
  if (dischargeDay === undefined || admissionDay === undefined) return false;
  const gapDays = admissionDay - dischargeDay;
  return gapDays >= 0 && (gapDays <= 1 || Boolean(earlier.on_leave));
}

/** Whether the values are equal, or only one of them is present. */
function isCompatible<Value>(first: Value | undefined | null, second: Value | undefined | null): boolean {
  return (first ?? second) === (second ?? first);
}

function isSameStay(first: RecordFields, second: RecordFields): boolean {
  return (
    isCompatible(getEpochDay(first, "admitted"), getEpochDay(second, "admitted")) &&
    isCompatible(getEpochDay(first, "discharged"), getEpochDay(second, "discharged")) &&
    isCompatible(first.inpatient, second.inpatient)
  );
}

/** A non-inpatient segment, such as hours in the emergency department, is not part of an adjacent inpatient stay. */
function appendSegment(earlier: RecordFields, later: RecordFields): RecordFields {
  if (earlier.inpatient === 0 && later.inpatient !== 0) return { ...later };
  if (later.inpatient === 0 && earlier.inpatient !== 0) return earlier;
  const stay = mergeFields({ ...earlier }, later);
  for (const column of DISCHARGE_COLUMNS) if (column in later || column === "unread") stay[column] = later[column];
  return { ...stay, admitted: earlier.admitted, principal: later.principal || earlier.principal };
}

/** Merges segments that continue or duplicate each other into one stay. Returns undefined if any does neither. */
export function mergeStaySegments(segments: RecordFields[]): RecordFields | undefined {
  const [firstSegment, ...laterSegments] = segments.toSorted((first, second) =>
    getSortKey(first) < getSortKey(second) ? -1 : 1,
  );
  let stay = { ...firstSegment };
  for (const segment of laterSegments) {
    if (stay.patient_id && segment.patient_id && stay.patient_id !== segment.patient_id) return undefined;
    if (isContinuation(stay, segment)) stay = appendSegment(stay, segment);
    else if (isSameStay(stay, segment)) mergeFields(stay, segment);
    else return undefined;
  }
  return stay;
}
