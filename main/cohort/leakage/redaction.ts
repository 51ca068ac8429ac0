// Applies a redaction policy. A redacted text is stored beside the original, which is never changed.
import { createTextReader, createTextWriter } from "../../ingest/repositories/record-repository.ts";
import { prepareText } from "../../ingest/staging/text-encoding.ts";
import type { Database } from "../../storage/study.ts";
import { createTextRedactor } from "../excluded-text/text-redactor.ts";
import { attributePassages } from "./group-selection.ts";
import { createRedactedTextLinker, passageSummarySetting } from "./leakage-repository.ts";
import type { PassageGroup, RedactionPolicy } from "./redaction-policy.ts";
import type { LeakagePassage } from "./rule-matching.ts";
import { createPassageFinder } from "./search.ts";

interface TextReference {
  body_id: number;
  /** In characters. */
  length: number;
}

/** Returns the policy of the last cohort build, or an empty one if the notes have not been checked. */
export function getRedactionPolicy(db: Database): RedactionPolicy {
  const summary = passageSummarySetting.read(db);
  // A retained leakage group still takes its passages from the later groups.
  const groups = (summary?.groups ?? []).filter(({ source, isRedacted }) => isRedacted || source === "leakage");
  return {
    groups: groups.map(({ id, source, phrase, isRedacted, isSection, isRare }) => ({
      id,
      source,
      phrase,
      isRedacted,
      isSection,
      isRare,
    })),
    dateOrder: summary?.dateOrder ?? null,
  };
}

/** Returns a function that stores a note's `redactedText`, and returns a copy of the note that refers to it. */
export function createRedactedTextWriter(
  db: Database,
): <Note extends TextReference>(note: Note, redactedText: string) => Note {
  const writeText = createTextWriter(db);
  const linkRedactedText = createRedactedTextLinker(db);
  return (note, redactedText) => {
    const { id, length } = writeText(prepareText(redactedText), redactedText.length);
    linkRedactedText(note.body_id, id);
    return { ...note, body_id: id, length };
  };
}

export function filterRedactedPassages(passages: LeakagePassage[], groups: PassageGroup[]): LeakagePassage[] {
  return passages.filter(({ groupId }) => groups.some(({ id, isRedacted }) => isRedacted && id === groupId));
}

/** Returns a function that applies `policy` to a text that the cohort has not scanned. */
function createPolicyRedactor({ groups, dateOrder }: RedactionPolicy) {
  const leakageGroups = groups.filter(({ source }) => source === "leakage");
  const redactsLeakage = leakageGroups.some(({ isRedacted }) => isRedacted);
  // Redaction does not read the implied label.
  const phrases = leakageGroups.flatMap(({ phrase }) =>
    phrase === null ? [] : { words: phrase, impliedLabel: 1 as const },
  );
  const findPassages = createPassageFinder({ phrases, dateOrder });
  const redactText = createTextRedactor(groups);
  return (text: string, dischargeDay: number | null) => {
    const passages = redactsLeakage ? attributePassages(findPassages(text, dischargeDay), leakageGroups) : [];
    const leakageSpans = filterRedactedPassages(passages, leakageGroups);
    return { text: redactText(text, leakageSpans).text, hasRedactedLeakage: leakageSpans.length > 0 };
  };
}

/** Returns a function that gives a note's text as the study's models would read it. It stores nothing. */
export function createModelTextFilter(db: Database): (text: string, dischargeDay: number | null) => string {
  const redact = createPolicyRedactor(getRedactionPolicy(db));
  return (text, dischargeDay) => redact(text, dischargeDay).text;
}

/** Returns a function that redacts a new note under `policy`. It returns the same object if there is nothing to redact. */
export function createNoteRedactor(
  db: Database,
  policy: RedactionPolicy,
): <Note extends TextReference>(note: Note, dischargeDay: number | null) => Note & { hasRedactedLeakage?: boolean } {
  if (!policy.groups.some(({ isRedacted }) => isRedacted)) return (note) => note;
  const redact = createPolicyRedactor(policy);
  const readText = createTextReader(db);
  const writeRedactedText = createRedactedTextWriter(db);
  return (note, dischargeDay) => {
    const originalText = readText(note.body_id);
    const { text, hasRedactedLeakage } = redact(originalText, dischargeDay);
    return text === originalText ? note : { ...writeRedactedText(note, text), hasRedactedLeakage };
  };
}
