// Generates discharge notes from templates. Changing the order of the random draws changes the whole sample.
import phraseFile from "../../../resources/sample/phrases.json" with { type: "json" };
import { formatEpochDay } from "../../lib/calendar.ts";
import type { SeededRandom } from "../../lib/random.ts";
import type { ClinicalPresentation, SyntheticRiskFactor, SyntheticStay } from "./synthetic-patient.ts";

/** Lists of alternative templates. In a template, `<name>` stands for a variable, or else for a phrase of that list. */
const PHRASE_TEMPLATES: Record<string, string[]> = phraseFile;

const PRONOUNS = {
  F: { He: "She", he: "she", His: "Her", his: "her", him: "her", person: "woman" },
  M: { He: "He", he: "he", His: "His", his: "his", him: "him", person: "man" },
};
const MEDICATIONS: Record<ClinicalPresentation, string[]> = {
  depression: ["sertraline 150 mg", "venlafaxine 225 mg", "bupropion 300 mg", "escitalopram 20 mg"],
  mania: ["lithium 900 mg", "valproate 1250 mg", "olanzapine 15 mg"],
  psychosis: ["risperidone 4 mg", "aripiprazole 20 mg", "olanzapine 20 mg", "paliperidone 9 mg"],
};
/** The probability that a note mentions a risk factor. Omissions keep the signal moderate, as in real notes. */
const MENTION_PROBABILITY = 0.9;

function sampleTemplateVariables(
  stay: SyntheticStay,
  random: SeededRandom,
): Record<string, string | number | undefined> {
  const [drug, ...doseWords] = random.pick(MEDICATIONS[stay.diagnosis.presentation]).split(" ");
  return {
    ...PRONOUNS[stay.sex],
    drug,
    dose: doseWords.join(" "),
    gap: stay.daysSinceLastDischarge,
    onset: Math.min(stay.age - 1, random.nextInteger(16, 34)),
    year: Number(formatEpochDay(stay.admissionDay).slice(0, 4)) - random.nextInteger(2, 4),
  };
}

function joinSentences(...sentences: string[]): string {
  return sentences.filter(Boolean).join(" ");
}

/** Returns each section's text by its title. */
function generateSections(stay: SyntheticStay, random: SeededRandom): Record<string, string> {
  const { presentation } = stay.diagnosis;
  const variables = sampleTemplateVariables(stay, random);
  const renderTemplate = (template: string): string =>
    template.replaceAll(/<([\w.]+)>/g, (_, name: string) => String(variables[name] ?? samplePhrase(name)));
  const samplePhrase = (listName: string) => renderTemplate(random.pick(PHRASE_TEMPLATES[listName]!));
  const samplePhrases = (listName: string, count: number) =>
    random.toShuffled(PHRASE_TEMPLATES[listName]!).slice(0, count).map(renderTemplate);
  const describeFactor = (factor: SyntheticRiskFactor) =>
    samplePhrase(`${factor}.${stay.riskFactors.has(factor) ? "worse" : "better"}`);
  const describeFactorOrOmit = (factor: SyntheticRiskFactor) =>
    random.nextBoolean(MENTION_PROBABILITY) ? describeFactor(factor) : "";
  const diagnosisName = stay.diagnosis.name.replace(/^./, (letter) => letter.toLowerCase());

  return {
    "Chief Complaint": samplePhrase(`complaint.${presentation}`),
    "History of Present Illness": joinSentences(
      renderTemplate(`The patient is a <person> aged ${stay.age} with ${diagnosisName}.`),
      samplePhrase(`onset.${presentation}`),
      samplePhrase("context"),
      describeFactorOrOmit("adherence"),
      samplePhrase("workup"),
    ),
    "Past Psychiatric History": joinSentences(
      samplePhrase("diagnosed"),
      describeFactorOrOmit("past"),
      samplePhrase("trials"),
      stay.daysSinceLastDischarge ? samplePhrase("return") : "",
    ),
    "Medical Conditions": joinSentences(...samplePhrases("medical", random.nextInteger(0, 3))) || "None.",
    Allergies: samplePhrase("allergy"),
    "Family History": samplePhrase("family"),
    "Social History": joinSentences(
      describeFactorOrOmit("housing"),
      describeFactorOrOmit("support"),
      samplePhrase("work"),
    ),
    "Substance Use": joinSentences(describeFactorOrOmit("substance"), samplePhrase("tobacco")),
    Laboratory: `Sodium ${random.nextInteger(136, 143)}, creatinine ${random.nextInteger(6, 11) / 10}, TSH ${random.nextInteger(8, 39) / 10}.`,
    "Hospital Course": joinSentences(
      samplePhrase("treatment"),
      ...samplePhrases("adjunct", random.nextInteger(1, 2)),
      ...samplePhrases("milieu", random.nextInteger(1, 3)),
      describeFactorOrOmit("response"),
      renderTemplate(`<He> was discharged on hospital day ${stay.dischargeDay - stay.admissionDay + 1}.`),
    ),
    "Mental Status at Discharge": [
      `Appearance: ${samplePhrase("appearance")}`,
      `Mood: ${samplePhrase("mood")}`,
      `Thought process: ${samplePhrase("process")}`,
      `Thought content: ${describeFactor("content")}`,
      `Insight: ${samplePhrase("insight")}`,
    ].join("\n"),
    "Discharge Medications": renderTemplate("1. <drug> <dose> by mouth daily"),
    "Follow-up": joinSentences(describeFactorOrOmit("aftercare"), ...samplePhrases("instructions", 2)),
  };
}

/** Returns a note that describes the stay's risk factors in varied wording, among text that carries no signal. */
export function generateNote(stay: SyntheticStay, random: SeededRandom): string {
  const header = [
    "SYNTHETIC NOTE - NOT A REAL PATIENT",
    `${stay.site}, inpatient psychiatry`,
    `Stay: ${formatEpochDay(stay.admissionDay)} to ${formatEpochDay(stay.dischargeDay)}`,
    `Diagnosis: ${stay.diagnosis.name} (${stay.diagnosis.code})`,
  ].join("\n");
  // The two sites format headings differently, as real systems do.
  const formatHeading = (title: string) => (stay.site.endsWith("North") ? title.toUpperCase() : `${title}:`);
  const sections = Object.entries(generateSections(stay, random));
  return [header, ...sections.map(([title, text]) => `${formatHeading(title)}\n${text}`)].join("\n\n");
}
