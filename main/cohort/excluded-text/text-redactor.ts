// The one function that turns a note into what models read, in the cohort and in scoring alike.
import { PADDING_GROUP_ID, type PassageGroup } from "../leakage/redaction-policy.ts";
import { removeSpans, type TextSpan } from "../leakage/text-spans.ts";
import { createBoilerplateMatcher, trimPadding } from "./boilerplate-matching.ts";
import { createMarkedTextMatcher } from "./marked-text.ts";
import { PassageExpander } from "./passage-expander.ts";

export interface GroupPassage extends TextSpan {
  groupId: string;
}

export interface TextRedaction {
  text: string;
  /** The removed boilerplate and user-marked passages. Their offsets refer to the original text. */
  passages: GroupPassage[];
  /** Whether a run of padding was shortened. */
  hasPadding: boolean;
}

/**
 * Returns a function that removes the redacted boilerplate and user-marked `groups` from a text, together with its
 * `leakageSpans`. Those are an argument because the cohort caches its scans for leakage.
 */
export function createTextRedactor(groups: PassageGroup[]): (text: string, leakageSpans: TextSpan[]) => TextRedaction {
  const listPhraseGroups = (source: PassageGroup["source"]) =>
    groups.flatMap((group) =>
      group.isRedacted && group.source === source && group.phrase !== null ? { ...group, phrase: group.phrase } : [],
    );
  const boilerplateGroups = listPhraseGroups("boilerplate");
  const matchBoilerplate = createBoilerplateMatcher(boilerplateGroups.map(({ phrase }) => phrase));
  const userMatchers = listPhraseGroups("user").map(({ id, phrase, isSection = false }) => ({
    groupId: id,
    match: createMarkedTextMatcher(phrase, isSection),
  }));
  const trimsPadding = groups.some(({ id, isRedacted }) => isRedacted && id === PADDING_GROUP_ID);

  return (text, leakageSpans) => {
    const note = new PassageExpander(text);
    const passages = [
      ...userMatchers.flatMap(({ groupId, match }) => match(note).map((span) => ({ ...span, groupId }))),
      ...matchBoilerplate(text).map(({ passageIndex, ...span }) => ({
        ...span,
        groupId: boilerplateGroups[passageIndex]!.id,
      })),
    ];
    const spans = [...leakageSpans, ...passages];
    const remainingText = spans.length > 0 ? removeSpans(text, spans) : text;
    const trimmedText = trimsPadding ? trimPadding(remainingText) : remainingText;
    return { text: trimmedText, passages, hasPadding: trimmedText !== remainingText };
  };
}
