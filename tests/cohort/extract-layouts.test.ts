import { isDeepStrictEqual } from "node:util";
import { expect, test } from "vitest";
import type { ImportOptions } from "../../main/ingest/import-options.ts";
import { AmbiguousImportError } from "../../main/ingest/import-question.ts";
import { UserError } from "../../main/lib/errors.ts";
import { SeededRandom } from "../../main/lib/random.ts";
import { StageRunner } from "../support/stage-runner.ts";
import { writeTempFiles } from "../support/temp-files.ts";
import { EXTRACT_LAYOUTS, generateGroundTruth } from "./extract-layouts.ts";
import { type RenamedExtract, renameColumns } from "./extract-renaming.ts";

const SEED_COUNT = Number(process.env.TRIPTYCH_SEEDS ?? 8);

/** The ambiguities that an import of these files may report, each with the option that resolves it correctly. */
const RESOLUTIONS: [messagePattern: RegExp, options: Partial<ImportOptions>][] = [
  [/"Acute ward".*--inpatient/, { inpatient: ["Acute ward"] }],
  [/"101".*--inpatient/, { inpatient: ["101"], notInpatient: ["102", "103"] }],
  [/--leading-zeros/, { leadingZeros: "same" }],
  [/--date-order/, { dateOrder: "dmy" }],
];

/** Retries the import with each needed answer, and checks that a failed attempt stored nothing. */
async function importWithAnswers(
  stages: StageRunner,
  directory: string,
  answer?: RenamedExtract["answer"],
  options: Partial<ImportOptions> = {},
): Promise<void> {
  try {
    await stages.importFiles(directory, options);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const [, resolution] = RESOLUTIONS.find(([pattern]) => pattern.test(error.message)) ?? [];
    const answers = error instanceof AmbiguousImportError && answer?.(error.question, options);
    const newOptions = { ...options, ...resolution, ...answers };
    if (isDeepStrictEqual(newOptions, options)) throw error;
    expect(stages.exportRows("notes")).toEqual([]);
    await importWithAnswers(stages, directory, answer, newOptions);
  }
}

/** Returns each stay's label or exclusion reason, and the stays whose note is not their own. */
async function readOutcomes(stages: StageRunner, layoutName: string) {
  await stages.buildCohort({ ages: layoutName === "REDCap" ? undefined : null });
  const rows = stages.exportRows("cohort");
  const textsByNoteId = new Map(stages.exportRows("notes").map(({ note_id, text }) => [note_id, text]));
  return {
    outcomes: Object.fromEntries(
      rows.map(({ encounter_id, label, excluded }) => [String(encounter_id), excluded ?? label]),
    ),
    mislinkedRows: rows.filter(
      ({ note_id, encounter_id }) => !String(textsByNoteId.get(note_id)).includes(`stay ${encounter_id}.`),
    ),
  };
}

test.for(Object.entries(EXTRACT_LAYOUTS))("stays exported as %s get their true labels", async ([name, buildFiles]) => {
  for (let seed = 0; seed < SEED_COUNT; seed++) {
    const { stays, expectedOutcomes } = generateGroundTruth(new SeededRandom("stays", seed));
    const stages = new StageRunner();
    await importWithAnswers(stages, writeTempFiles(buildFiles(stays, new SeededRandom(name, seed))));
    expect({ seed, ...(await readOutcomes(stages, name)) }).toEqual({
      seed,
      outcomes: expectedOutcomes,
      mislinkedRows: [],
    });
  }
});

test.for(Object.entries(EXTRACT_LAYOUTS).filter(([name]) => name !== "FHIR"))(
  "stays exported as %s, with columns renamed, get their true labels once any question is answered",
  async ([name, buildFiles]) => {
    for (let seed = 0; seed < SEED_COUNT / 3; seed++) {
      const random = new SeededRandom(`renamed ${name}`, seed);
      const { stays, expectedOutcomes } = generateGroundTruth(random);
      const { files, renamings, answer } = await renameColumns(buildFiles(stays, random), 1 + (seed % 3), random);
      const stages = new StageRunner();
      await importWithAnswers(stages, writeTempFiles(files), answer);
      expect({ seed, renamings, ...(await readOutcomes(stages, name)) }).toEqual({
        seed,
        renamings,
        outcomes: expectedOutcomes,
        mislinkedRows: [],
      });
    }
  },
);
