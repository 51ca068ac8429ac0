// The built-in leakage rules: English patterns for sentences that describe events after the discharge. They use no labels.
import type { DateOrder } from "../../ingest/import-options.ts";
import { PassageExpander } from "../excluded-text/passage-expander.ts";
import { findDateMentions, inferDateOrder, type ResolvedDateMention, resolveDateMention } from "./date-mentions.ts";
import type { LeakageRule } from "./redaction-policy.ts";
import { findSentenceSpan, type TextSpan } from "./text-spans.ts";

export interface LeakagePassage extends TextSpan {
  groupId: string;
  /** 1 if the passage reports a readmission, and 0 if it reports that there was none. */
  impliedLabel: 0 | 1;
  /** The epoch days after the discharge that it mentions. Only the built-in rules set it. */
  postDischargeDays?: number[];
}

/** Matches any of `alternatives` at the start of a word, ignoring case. A space in one matches any whitespace. */
function compilePattern(...alternatives: string[]): RegExp {
  return new RegExp(String.raw`\b(?:${alternatives.join("|")})`.replaceAll(" ", String.raw`\s+`), "i");
}

const CARE_SETTING = String.raw`(?:the |our |an? |this )?(?:[\w-]+ ){0,2}?(?:hospital|e[dr]\b|a&e|emergency|inpatient|ward|unit|psychiatry|us\b|care\b)`;
const READMISSION = compilePattern(
  String.raw`re-?(?:admi[ts]|hospitali[sz])\w*|re-present(?:ed|ation)`,
  String.raw`(?:admitted|hospitali[sz]ed|presented|detained|inpatient) (?:\w+ ){0,3}?again`,
  String.raw`(?:another|new|further|repeat|second|subsequent) (?:[\w-]+ )?(?:admission|hospitali[sz]ation|inpatient stay)`,
  String.raw`(?:returned|a return|back) (?:to|in|on|into|at|with|via|through) ${CARE_SETTING}`,
  String.raw`bounced?[- ]?back|(?:patient|pt|s?he|they) (?:\w+ )?(?:came|(?:was|were) brought) back`,
);
/** An admission or a visit. It is leakage only if something else places it after the discharge. */
const ENCOUNTER = compilePattern(
  String.raw`admi(?:tted|ssion)|hospitali[sz](?:ed|ation)|presented|detained|sectioned|committed|brought (?:in|to|by)`,
  String.raw`(?:seen|assessed|evaluated|taken|arrived|attended|went|came) (?:\w+ )?${CARE_SETTING}`,
);
const CARE_LOCATION = compilePattern(String.raw`in-?patient|ward\b|unit\b|hospital|emergency|e[dr]\b|a&e`);
/** A fast prefilter. It must match a word of every alternative of `READMISSION` and `RELATIVE_TIME`. */
const TRIGGER_WORD =
  /re-?(?:adm|hosp|pres)|return|back|again|later|discharge(?<=(?:after|post|following|of|since)[- ](?:this )?discharge)|(?:admission|hospitali|inpatient)(?<=(?:another|new|further|repeat|second|subsequent) [\w -]{9,30})/gi;
const RELATIVE_TIME = compilePattern(
  String.raw`(?:days?|weeks?) (?:later|(?:after|following|post|of)[- ](?:this )?discharge)`,
);
const AFTER_THIS_NOTE = compilePattern(
  String.raw`(?:after|following|since|of) this (?:discharge|note|summary|letter)`,
  String.raw`(?:after|since) (?:the )?(?:above|writing|dictation)`,
);
const PAST_HISTORY = compilePattern(
  String.raw`(?:last|past) (?:\w+ )?(?:year|month|spring|summer|autumn|fall|winter|discharge|admission|stay)`,
  String.raw`ago\b|previous|prior\b|earlier|history of|h/o|in the past|before (?:this|admission)|(?:this|current|present) (?:re-?)?admission`,
);
const PLANNED_CARE = compilePattern(
  String.raw`(?:will|due|next|until|through|planned|plans?|expected|elective|booked|arranged|rtc|f/u|appt)\b`,
  String.raw`schedul|appointment|clinic\b|out-?patient|follow[- ]?up|review\b|to be\b|refill|expir`,
);
/** Matches the text before a hypothetical event. */
const HYPOTHETICAL_PREFIX =
  /\b(?:(?:will|would|shall|should|may|might|could|can|must|to be)\b(?! \d)|if\b|unless|risk|prevent|avoid|reduc|consider|in case|planned|schedul|elective)[^;]{0,40}$/i;
/** Matches the text after a hypothetical event. */
const HYPOTHETICAL_SUFFIX =
  /^\W*(?:\w+\W+){0,4}?(?:risk|score|prevention|planned|scheduled|booked|arranged|likely|if)\b/i;
const ADMINISTRATIVE = compilePattern("signed|dictated|transcribed|printed|authenticated|filed|exported|generated|dob");
/** Matches the text before a negated event. */
const NEGATION_PREFIX = /(?:\b(?:no|not|never|without)|n't)\b(?:\s+\w+){0,3}\s+$/i;
/** Matches the text after the name of a yes/no field. It captures an affirmative value. */
const FIELD_VALUE = /^[^:=?]{0,40}[:=?]+\s*(?:(yes|y|true|1)|no|n|false|0|none)\b\W*$/i;
const PAST_YEAR = /\bin (19|20)\d\d\b/i;
/** In characters. */
const MAX_SIGNATURE_BLOCK_LENGTH = 150;

/** Whether at most a signature block follows the sentence's passage. */
function isAtEndOfNote(note: PassageExpander, sentence: TextSpan): boolean {
  const remainder = note.text.slice(note.expand(sentence).end);
  return remainder.length < MAX_SIGNATURE_BLOCK_LENGTH && (!remainder.trim() || ADMINISTRATIVE.test(remainder));
}

/** Whether one of `laterDates` refers to `event`, and not to a plan or a past event in the same sentence. */
function hasAttachedDate(
  text: string,
  event: TextSpan,
  laterDates: ResolvedDateMention[],
  isHistorical: boolean,
): boolean {
  return laterDates.some(({ start, end, isYearless }) => {
    if (isHistorical && isYearless) return false;
    const textBetween = text.slice(Math.min(end, event.end), Math.max(start, event.start));
    return !PLANNED_CARE.test(textBetween) && !PAST_HISTORY.test(textBetween) && !textBetween.includes(";");
  });
}

/** A mere location counts as an encounter only if the sentence has a post-discharge date. */
function findEncounterMention(sentenceText: string, hasLaterDate: boolean): RegExpExecArray | null {
  return ENCOUNTER.exec(sentenceText) ?? (hasLaterDate ? CARE_LOCATION.exec(sentenceText) : null);
}

/** Returns the rules that `sentence` matches. `dates` are the dates within it. */
function classifySentence(
  note: PassageExpander,
  sentence: TextSpan,
  dates: ResolvedDateMention[],
): { rules: LeakageRule[]; impliedLabel: 0 | 1 } {
  const { text } = note;
  const sentenceText = text.slice(sentence.start, sentence.end);
  const laterDates = dates.filter((date) => date.isAfterDischarge);
  const isPlan = PLANNED_CARE.test(sentenceText);
  const hasLaterDate = laterDates.length > 0 && !isPlan && !ADMINISTRATIVE.test(sentenceText);
  const rules: LeakageRule[] = hasLaterDate ? ["later-date"] : [];

  const readmission = READMISSION.exec(sentenceText);
  const canBeLaterEvent = !isPlan && laterDates.length === dates.length;
  const event = readmission ?? (canBeLaterEvent ? findEncounterMention(sentenceText, hasLaterDate) : null);
  if (!event) return { rules, impliedLabel: 1 };
  const textBefore = sentenceText.slice(0, event.index);
  const textAfter = sentenceText.slice(event.index + event[0].length);
  if (HYPOTHETICAL_PREFIX.test(textBefore) || HYPOTHETICAL_SUFFIX.test(textAfter))
    return { rules: [], impliedLabel: 1 };
  const fieldValue = readmission && FIELD_VALUE.exec(textAfter);
  if (fieldValue) return { rules: ["field"], impliedLabel: fieldValue[1] ? 1 : 0 };

  const isHistorical =
    PAST_HISTORY.test(sentenceText) ||
    dates.some((date) => date.isAfterDischarge === false) ||
    PAST_YEAR.test(sentenceText);
  const eventSpan = { start: sentence.start + event.index, end: sentence.end - textAfter.length };
  if (hasAttachedDate(text, eventSpan, laterDates, isHistorical)) {
    // Outside an addendum, an ordinary admission can be an old one whose date is mistyped or was not shifted.
    const isReadmission = readmission || (ENCOUNTER.test(sentenceText) && note.findAddendum(sentence));
    rules.push(isReadmission ? "dated" : "admission");
  }
  if (!isHistorical && (readmission || RELATIVE_TIME.test(sentenceText))) {
    if (AFTER_THIS_NOTE.test(sentenceText) || note.findAddendum(sentence)) rules.push("addendum");
    if (isAtEndOfNote(note, sentence)) rules.push("closing");
    rules.push("wording");
  }
  return { rules, impliedLabel: NEGATION_PREFIX.test(textBefore) ? 0 : 1 };
}

/** The note's own date order takes precedence over `studyDateOrder`. */
function resolveDates(text: string, dischargeDay: number, studyDateOrder: DateOrder | null): ResolvedDateMention[] {
  const mentions = findDateMentions(text, dischargeDay);
  const dateOrder = inferDateOrder(mentions) ?? studyDateOrder;
  return mentions.map((mention) => resolveDateMention(mention, dischargeDay, dateOrder));
}

/** Returns one passage for each rule that each sentence matches. Dates are ignored if `dischargeDay` is null. */
export function matchLeakageRules(
  text: string,
  dischargeDay: number | null,
  studyDateOrder: DateOrder | null,
): LeakagePassage[] {
  const dates = dischargeDay === null ? [] : resolveDates(text, dischargeDay, studyDateOrder);
  const triggerOffsets = [
    ...dates.filter((date) => date.isAfterDischarge).map((date) => date.start),
    ...Array.from(text.matchAll(TRIGGER_WORD), ({ index }) => index),
  ].sort((a, b) => a - b);
  const note = new PassageExpander(text);
  const passages: LeakagePassage[] = [];
  let scannedEnd = 0;
  let dateIndex = 0;
  for (const offset of triggerOffsets) {
    if (offset < scannedEnd) continue;
    const sentence = findSentenceSpan(text, offset);
    scannedEnd = sentence.end;
    const sentenceDates: ResolvedDateMention[] = [];
    for (let date = dates[dateIndex]; date && date.start < sentence.end; date = dates[++dateIndex])
      if (date.start >= sentence.start) sentenceDates.push(date);
    const { rules, impliedLabel } = classifySentence(note, sentence, sentenceDates);
    if (rules.length === 0) continue;
    const span = note.expand(sentence);
    const postDischargeDays = sentenceDates.flatMap((date) => (date.isAfterDischarge ? date.possibleDays : []));
    passages.push(...rules.map((groupId) => ({ ...span, groupId, impliedLabel, postDischargeDays })));
  }
  return passages;
}

/** Whether a passage's wording refers to the time after the discharge, or to a plan. These values are stored. */
export type PassageTense = "afterwards" | "plan" | "unknown";

const FUTURE_INTENT = /\b(will|planned|scheduled|elective|booked)\b/i;
const POST_DISCHARGE = compilePattern(
  String.raw`re-?(?:adm|hosp|pres)|return|back\b|again\b|later\b|addend|update|outcome|relapsed|admitted|hospitali[sz]|emergency`,
  String.raw`(?:30|thirty)[- ]day|(?:after|since|post|following)[- ](?:\w+ )?discharge|remain\w* (?:well|out|at home|in the community)`,
);

/** Classifies a passage that was found by its association with the labels alone. */
export function classifyTense(passageText: string): PassageTense {
  if (FUTURE_INTENT.test(passageText)) return "plan";
  return POST_DISCHARGE.test(passageText) && !PAST_HISTORY.test(passageText) ? "afterwards" : "unknown";
}
