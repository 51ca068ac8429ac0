import manifest from "../../package.json" with { type: "json" };
import type { ReportDocument } from "./document.ts";

const SYNTHETIC_DATA_NOTICE =
  "Synthetic data. No real patient is included, and the results say nothing about real care.";
const RESEARCH_USE_NOTICE = "Triptych is a research tool, not a medical device. Do not base a patient's care on it.";

/** Includes no study name or file name, because a name typed at the site may identify a patient. */
export function buildFrontMatter(
  title: string,
  isSynthetic: boolean,
  ...extraNotices: string[]
): Omit<ReportDocument, "sections"> {
  const month = new Date().toLocaleDateString("en-GB", { month: "long", year: "numeric" });
  return {
    title,
    subtitle: `Triptych ${manifest.version}, ${month}`,
    notices: [...(isSynthetic ? [SYNTHETIC_DATA_NOTICE] : []), RESEARCH_USE_NOTICE, ...extraNotices],
  };
}
