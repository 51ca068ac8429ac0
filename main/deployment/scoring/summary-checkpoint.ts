// A batch is in memory until it is complete, so its summaries are checkpointed in the study for a restarted worker.
// They are keyed by the hash of the text, because the staging database's body ids do not outlive the worker.
import { createTextReader } from "../../ingest/repositories/record-repository.ts";
import type { InFlightState } from "../../lib/crash-isolation.ts";
import { hashJson } from "../../lib/hash.ts";
import type { Database } from "../../storage/study.ts";
import type { RestorableSummaryCheckpoint } from "../inference.ts";
import { getSummariesSetting, summariesInFlightSetting } from "./checkpoint-repository.ts";
import { createStagedSummaryReader, createStagedSummaryWriter, type StagedSummary } from "./staging-repository.ts";

interface StagedText {
  textHash: string;
  patientIds: string[];
  noteIds: string[];
}

/** Copies the summaries in `stagingDb` to `studyDb` as they are generated. */
export class BatchSummaryCheckpoint implements RestorableSummaryCheckpoint {
  readonly #studyDb: Database;
  readonly #stagingDb: Database;
  readonly #readSummaries: (bodyId: number) => StagedSummary[];
  readonly #textByBodyId = new Map<number, StagedText>();

  constructor(studyDb: Database, stagingDb: Database) {
    this.#studyDb = studyDb;
    this.#stagingDb = stagingDb;
    this.#readSummaries = createStagedSummaryReader(stagingDb);
  }

  restore(notes: { bodyId: number; patientId: string; noteId: string }[]): void {
    const readText = createTextReader(this.#stagingDb);
    const writeSummary = createStagedSummaryWriter(this.#stagingDb);
    for (const [bodyId, notesWithText] of Map.groupBy(notes, (note) => note.bodyId)) {
      const textHash = hashJson(readText(bodyId));
      this.#textByBodyId.set(bodyId, {
        textHash,
        patientIds: notesWithText.map(({ patientId }) => patientId),
        noteIds: notesWithText.map(({ noteId }) => noteId),
      });
      const summaries = getSummariesSetting(textHash).read(this.#studyDb)?.summaries ?? [];
      for (const summary of summaries) writeSummary(bodyId, summary);
    }
  }

  readInFlight(): InFlightState | undefined {
    const inFlight = summariesInFlightSetting.read(this.#studyDb);
    if (!inFlight) return undefined;
    const bodyIds = [...this.#textByBodyId]
      .filter(([, { textHash }]) => inFlight.textHashes.includes(textHash))
      .map(([bodyId]) => bodyId);
    return { bodyIds, isIsolated: inFlight.isIsolated };
  }

  save(finishedBodyIds: number[], { bodyIds, isIsolated }: InFlightState): void {
    this.#studyDb.transaction(() => {
      for (const bodyId of finishedBodyIds) {
        const { textHash, patientIds, noteIds } = this.#getText(bodyId);
        const summaries = this.#readSummaries(bodyId);
        getSummariesSetting(textHash).write(this.#studyDb, { patientIds, noteIds, summaries });
      }
      const textHashes = bodyIds.map((bodyId) => this.#getText(bodyId).textHash);
      summariesInFlightSetting.write(this.#studyDb, { textHashes, isIsolated });
    })();
  }

  /** Call it in the transaction that stores the batch. */
  clear(): void {
    for (const { textHash } of this.#textByBodyId.values()) getSummariesSetting(textHash).remove(this.#studyDb);
    summariesInFlightSetting.remove(this.#studyDb);
  }

  #getText(bodyId: number): StagedText {
    const text = this.#textByBodyId.get(bodyId);
    if (!text) throw new Error(`bodyId ${bodyId} was not passed to restore().`);
    return text;
  }
}
