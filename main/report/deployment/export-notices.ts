// What the user is told when a model file is sent or received.
import type { ExportPrivacyFacts } from "../../deployment/exchange/send.ts";
import { formatCount } from "../../lib/format.ts";
import { formatDecimal, joinSentences } from "../format.ts";

export const ENCODER_MEMORIZATION_WARNING =
  "The model includes a fine-tuned encoder, whose weights may have memorized text from the training notes. Treat it as patient data.";

const CHECKSUM_PREFIX_LENGTH = 12;

/** The sender and the receiver compare this prefix. */
export function describeChecksum(checksum: string): string {
  return `The file's checksum starts with ${checksum.slice(0, CHECKSUM_PREFIX_LENGTH)}.`;
}

/** `contents` describes what the model file does and does not contain. */
export function describeExport({ minPatientsPerWord, pruning, hasEncoder }: ExportPrivacyFacts): {
  contents: string;
  warnings: string[];
} {
  const contents = joinSentences(
    `The file contains no notes or ids, and no word that occurs in the notes of fewer than ${minPatientsPerWord} patients.`,
    pruning &&
      `Removing ${formatCount(pruning.wordCount, "rare word")} changes a risk by ${formatDecimal(100 * pruning.meanRiskChange, 1)} ` +
        "percentage points on average. The metrics on its model card are those of the model as sent.",
  );
  return { contents, warnings: hasEncoder ? [ENCODER_MEMORIZATION_WARNING] : [] };
}
