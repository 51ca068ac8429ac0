// The note and the summaries are synthetic.
import { expect, test } from "vitest";
import { DEFAULT_PROMPTS } from "../../main/summarize/prompts.ts";
import {
  type FinishReason,
  type QualityFlag,
  detectQualityFlag,
  isLooping,
} from "../../main/summarize/quality-flags.ts";

const NOTE =
  "Admitted with mania. Speech was linear, goal-directed. Denies suicidal or homicidal ideas. Lives with her sister. Lithium was started.";
const [PLAIN_INSTRUCTION, RISK_INSTRUCTION] = DEFAULT_PROMPTS.aspects.map(({ instruction }) => instruction) as [
  string,
  string,
];
const DOMAINS = [
  "Appearance",
  "Thought content",
  "Interpersonal",
  "Mood",
  "Occupation",
  "Thought process",
  "Substance",
  "Other",
];
const buildDomainLines = (buildLine: (domain: string, index: number) => string) => DOMAINS.map(buildLine).join("\n");
const buildNumberedList = (itemCount: number, buildLine: (index: number) => string) =>
  Array.from({ length: itemCount }, (_, index) => `${index + 1}. ${buildLine(index)}`).join("\n");

test.for<[QualityFlag | null, string, FinishReason?, string?]>([
  ["empty", ""],
  ["cut", NOTE, "length"],
  ["hollow", buildDomainLines((domain) => `${domain}:`)],
  ["hollow", buildDomainLines((domain) => domain)],
  [
    "hollow",
    `The patient has the following risk factors:\n\n${buildDomainLines((domain, index) => `${index + 1}. **${domain}**: Negative`)}`,
  ],
  ["hollow", buildDomainLines((domain) => `- ${domain} (neutral)`)],
  ["hollow", "Appearance (looks, gestures, mannerisms):\nMood (feelings, general disposition):"],
  [
    "echoes",
    "Appearance: Looks, gestures, mannerisms\nThought content: Suicidal or homicidal ideas, obsessions, phobias, delusions\nMood: Elevated",
  ],
  ["echoes", "- Interpersonal (family, friends, other social ties)\n- Mood (feelings, general disposition)"],
  ["echoes", PLAIN_INSTRUCTION, "stop", PLAIN_INSTRUCTION],
  ["loops", buildNumberedList(20, () => "Mild swelling of the left knee was seen"), "length"],
  ["loops", buildNumberedList(20, (day) => `On day ${day} she was seen by the team`), "length"],
  ["loops", "Anything", "repetition"],
  [null, "Appearance (looks, gestures, mannerisms): Dishevelled\nMood (feelings, general disposition): Elevated"],
  [
    null,
    "Thought content: Denies suicidal or homicidal ideas (positive)\nThought process: Linear, goal-directed (positive)",
  ],
  [
    null,
    buildDomainLines(
      (domain, index) => `${domain}: ${index === 2 ? "Lives with her sister" : "Not mentioned in the note"} (neutral)`,
    ),
  ],
  [null, "The patient came to hospital with mania. The treatment given was lithium.", "stop", PLAIN_INSTRUCTION],
  [null, buildNumberedList(12, (day) => `March ${day + 1}: The dose of lithium was raised to ${300 + 50 * day} mg`)],
  [null, "躁状態で入院した。"],
])("%s: %j", ([expected, text, finishReason = "stop", instruction = RISK_INSTRUCTION]) => {
  expect(detectQualityFlag(text, finishReason, instruction, NOTE)).toBe(expected);
});

test("a loop is detected during its fourth repetition, and at every later length", () => {
  const sentence = "She is taking less of the drug, and is willing to try something else.";
  const text = `She came in low.\n${buildNumberedList(9, () => sentence)}`;
  const isLoopingByLength = Array.from(text, (_, length) => isLooping(text.slice(0, length)));
  expect(isLoopingByLength.indexOf(true)).toBeGreaterThan(text.indexOf("4. "));
  expect(isLoopingByLength.slice(text.indexOf("5. "))).not.toContain(false);
});
