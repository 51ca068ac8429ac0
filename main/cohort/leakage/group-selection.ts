// Decides which rules and phrases indicate label leakage in this study. It receives only train and dev labels.
import {
  computeEvidence,
  isAboveChance,
  isAboveRiskFactorLevel,
  isNearDeterministic,
  isRefuted,
  type LabeledPatientNote,
  type LeakageEvidence,
} from "./evidence.ts";
import { getPhraseGroupId, type LeakagePhrase } from "./phrases.ts";
import { LEAKAGE_RULES, type PassageGroup, type LeakageRule } from "./redaction-policy.ts";
import type { LeakagePassage } from "./rule-matching.ts";

export interface ScannedNote extends LabeledPatientNote {
  passages: LeakagePassage[];
  /** An epoch day; null if the patient has no later admission. */
  nextAdmissionDay: number | null;
}

export interface SelectedLeakageGroup extends Pick<PassageGroup, "id" | "phrase"> {
  /** Whether the evidence is strong enough to redact the group by default. */
  isConclusive: boolean;
}

/** These rules are specific enough to hold unless the labels refute them. The others need support from the labels. */
const PRESUMPTIVE_RULES: ReadonlySet<string> = new Set<LeakageRule>(["dated", "addendum"]);
/** The minimum agreement rate among a group's passages that no earlier group covers. */
const MIN_AGREEMENT_RATE = 0.7;

/** Returns the `passages` that belong to `groups`, without those that a passage of an earlier group contains. */
export function attributePassages(passages: LeakagePassage[], groups: Pick<PassageGroup, "id">[]): LeakagePassage[] {
  const attributed: LeakagePassage[] = [];
  for (const { id } of groups) {
    const earlierPassages = attributed.toSorted((a, b) => a.start - b.start);
    let earlierIndex = 0;
    let coveredEnd = 0;
    for (const passage of passages.filter(({ groupId }) => groupId === id)) {
      for (; earlierIndex < earlierPassages.length; earlierIndex++) {
        const earlier = earlierPassages[earlierIndex]!;
        if (earlier.start > passage.start) break;
        coveredEnd = Math.max(coveredEnd, earlier.end);
      }
      if (passage.end <= coveredEnd) continue;
      attributed.push(passage);
      coveredEnd = passage.end;
    }
  }
  return attributed;
}

/** Counts only the passages that none of `earlierGroups` covers. */
function computeGroupEvidence(
  id: string,
  notes: ScannedNote[],
  earlierGroups: SelectedLeakageGroup[],
): LeakageEvidence {
  const groups = [...earlierGroups, { id }];
  const matches = notes.flatMap((note) =>
    attributePassages(note.passages, groups)
      .filter(({ groupId }) => groupId === id)
      .map(({ impliedLabel }) => ({ ...note, impliedLabel })),
  );
  return computeEvidence(matches);
}

/** Whether most "admission" passages give the exact day of the next admission. Then even one note is conclusive. */
function matchesNextAdmissionDays(notes: ScannedNote[], evidence: LeakageEvidence): boolean {
  const exactCount = notes.filter(({ passages, nextAdmissionDay }) =>
    passages.some(
      ({ groupId, postDischargeDays }) =>
        groupId === "admission" && nextAdmissionDay !== null && postDischargeDays?.includes(nextAdmissionDay),
    ),
  ).length;
  return exactCount > 0 && exactCount >= MIN_AGREEMENT_RATE * evidence.patientCount;
}

function isRuleConclusive(rule: LeakageRule, notes: ScannedNote[], evidence: LeakageEvidence): boolean {
  if (PRESUMPTIVE_RULES.has(rule)) return !isRefuted(evidence);
  if (isNearDeterministic(evidence, LEAKAGE_RULES.length)) return true;
  return rule === "admission" && matchesNextAdmissionDays(notes, evidence);
}

function createRuleCandidate(rule: LeakageRule, notes: ScannedNote[]): SelectedLeakageGroup | undefined {
  const evidence = computeGroupEvidence(rule, notes, []);
  const isConclusive = isRuleConclusive(rule, notes, evidence);
  return isConclusive || isAboveRiskFactorLevel(evidence) ? { id: rule, phrase: null, isConclusive } : undefined;
}

function createPhraseCandidate(phrase: LeakagePhrase, hasDerivedLabels: boolean): SelectedLeakageGroup | undefined {
  const { words, impliedLabel, tense } = phrase;
  // Some patients really are at very low risk.
  if (impliedLabel === 0 && tense !== "afterwards") return undefined;
  // Nothing known at discharge almost determines a readmission, unless it is planned. An imported label, however, may
  // stand for something that a note legitimately states.
  const isConclusive = tense === "afterwards" || (tense !== "plan" && hasDerivedLabels);
  return { id: getPhraseGroupId(words), phrase: words, isConclusive };
}

/** Returns the groups that the evidence supports, with the conclusive ones first. */
export function selectLeakageGroups(
  notes: ScannedNote[],
  phrases: LeakagePhrase[],
  hasDerivedLabels: boolean,
): SelectedLeakageGroup[] {
  const matchedNotes = notes.filter(({ passages }) => passages.length > 0);
  const candidates = [
    ...LEAKAGE_RULES.flatMap((rule) => createRuleCandidate(rule, matchedNotes) ?? []),
    ...phrases.flatMap((phrase) => createPhraseCandidate(phrase, hasDerivedLabels) ?? []),
  ].sort((a, b) => Number(b.isConclusive) - Number(a.isConclusive));
  const selectedGroups: SelectedLeakageGroup[] = [];
  for (const candidate of candidates) {
    const evidence = computeGroupEvidence(candidate.id, matchedNotes, selectedGroups);
    // A phrase can owe all of its evidence to passages of an earlier group, and be harmless elsewhere.
    const hasIndependentEvidence = candidate.phrase === null ? evidence.patientCount > 0 : isAboveChance(evidence);
    const hasAgreement = evidence.agreementCount >= MIN_AGREEMENT_RATE * evidence.patientCount;
    if (PRESUMPTIVE_RULES.has(candidate.id) || (hasIndependentEvidence && hasAgreement)) selectedGroups.push(candidate);
  }
  return selectedGroups;
}
