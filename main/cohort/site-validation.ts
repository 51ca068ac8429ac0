import { median } from "simple-statistics";
import { UserError } from "../lib/errors.ts";
import { formatCount } from "../lib/format.ts";

const MAX_SITE_COUNT = 500;
const MAX_SITE_NAME_LENGTH = 120;
/** Up to this many values are accepted as sites, however few patients each has. */
const MAX_UNCHECKED_SITE_COUNT = 25;
/** A column whose median value has at most this many patients probably holds identifiers. */
const MAX_IDENTIFIER_PATIENT_COUNT = 2;

interface SiteRow {
  site: string;
  patient_id: string;
}

function findFreeTextSymptom(rows: SiteRow[]): string | undefined {
  const rowsBySite = Map.groupBy(rows, ({ site }) => site);
  const valueCountText = formatCount(rowsBySite.size, "different value");
  if (rowsBySite.size > MAX_SITE_COUNT)
    return `it has ${valueCountText}, and a study can have at most ${MAX_SITE_COUNT} sites`;
  if (rowsBySite.size > MAX_UNCHECKED_SITE_COUNT) {
    const patientCounts = Array.from(
      rowsBySite.values(),
      (siteRows) => new Set(siteRows.map(({ patient_id }) => patient_id)).size,
    );
    if (median(patientCounts) <= MAX_IDENTIFIER_PATIENT_COUNT)
      return `it has ${valueCountText}, most of them with one or two patients`;
  }
  if (rowsBySite.keys().some((site) => site.length > MAX_SITE_NAME_LENGTH))
    return `it has values of over ${MAX_SITE_NAME_LENGTH} characters`;
  return undefined;
}

/** Throws if the site column looks like free text or identifiers. The message quotes no value, as it may be patient data. */
export function validateSiteColumn(rows: SiteRow[], remediation: string): void {
  const symptom = findFreeTextSymptom(rows);
  if (symptom) throw new UserError("invalid_input", `The site column looks like free text: ${symptom}. ${remediation}`);
}
