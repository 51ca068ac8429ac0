// Read access to the model registry, and to the last validation and monitoring reports. Changes are made by jobs.
import { z } from "zod";
import { formatCandidateTitle } from "../classify/families.ts";
import { getRunStatus } from "../classify/run-status.ts";
import { listDroppedPatientIds } from "../deployment/drops/patient-history.ts";
import { getPrivacyFacts, readExportedModel } from "../deployment/exchange/send.ts";
import { listVocabulary } from "../deployment/exchange/vocabulary.ts";
import {
  findActiveEntry,
  getRegistryEntry,
  listEntriesTrainedOn,
  listRegistryEntries,
  readFrozenModel,
  type RegistryEntry,
} from "../deployment/registry/frozen-model-repository.ts";
import { type FrozenModel, groupSitesByModelTitle, isCalibratedModel } from "../deployment/registry/frozen-model.ts";
import { findRefreezeOffer } from "../deployment/registry/refreeze-plan.ts";
import { guardExport } from "../evaluate/differencing/export-guard.ts";
import { DifferencingOptions } from "../evaluate/differencing/options.ts";
import { compareModelOrder } from "../evaluate/model-metrics.ts";
import { listPatientNoteIds, resolvePatientId } from "../ingest/repositories/patient-repository.ts";
import { writeNewOutputFile } from "../lib/output-files.ts";
import { describeExport } from "../report/deployment/export-notices.ts";
import { buildModelCard } from "../report/deployment/model-card.ts";
import { lastMonitoring, lastValidation, type SavedReport } from "../report/deployment/saved-reports.ts";
import { finalizeReport } from "../report/document.ts";
import { appendAuditEntry } from "../storage/audit.ts";
import type { DerivedSetting } from "../storage/derived-setting.ts";
import type { Database } from "../storage/study.ts";
import { studyProcedure } from "./procedure.ts";

/** Returns null if there is no saved report, or if its model has been deleted. */
function readSavedReport<Saved extends SavedReport>(db: Database, setting: DerivedSetting<Saved>) {
  const saved = setting.read(db);
  if (!saved || !listRegistryEntries(db).some(({ uuid }) => uuid === saved.modelUuid)) return null;
  return { ...saved, stale: setting.getStatus(db) === "stale" };
}

function describeOrigin({ isReceived }: RegistryEntry, { recalibratedFrom }: FrozenModel): string {
  if (isReceived) return "received";
  return recalibratedFrom ? `recalibrated from ${recalibratedFrom}` : "trained here";
}

export const deploymentRouter = {
  /** Returns the frozen models in the order of registration. */
  listModels: studyProcedure.handler(({ context: { db } }) =>
    listRegistryEntries(db).map((entry) => {
      const model = readFrozenModel(db, entry);
      const titles = groupSitesByModelTitle(model).map(({ title }) => title);
      return {
        ...entry,
        origin: describeOrigin(entry, model),
        title: titles.join("; "),
        sites: model.siteModels.map(({ site }) => site),
        auroc: model.testResults.overall.auroc,
      };
    }),
  ),

  /** Returns each pair of model and input that a freeze job accepts. */
  listFreezableModels: studyProcedure.handler(({ context: { db } }) => {
    const runs = getRunStatus(db).runs.filter(isCalibratedModel).sort(compareModelOrder);
    const runByPair = new Map(runs.map((run) => [`${run.model} ${run.input}`, run]));
    return Array.from(runByPair.values(), ({ model, input }) => ({
      model,
      input,
      title: formatCandidateTitle({ model, input }),
    }));
  }),

  getModelCard: studyProcedure
    .input(z.string())
    .handler(({ input: name, context: { db } }) => buildModelCard(readFrozenModel(db, getRegistryEntry(db, name)))),

  /** Writes the model card as a PDF into `directory`, and returns the file's path. */
  saveModelCard: studyProcedure
    .input(DifferencingOptions.extend({ name: z.string(), directory: z.string().min(1) }))
    .handler(async ({ input: { name, directory, ...options }, context: { engine, db } }) => {
      engine.pathAllowlist.requireAllowed(directory);
      const model = readFrozenModel(db, getRegistryEntry(db, name));
      const recordExport = guardExport(db, { model: { uuid: model.uuid, parts: ["card"] } }, options);
      const { renderPdf } = await import("../report/renderers/pdf.ts");
      const pdf = await renderPdf(finalizeReport(buildModelCard(model), { numbered: false }));
      // An import can hold the write lock. Recording first means that no file exists without its record.
      recordExport();
      return writeNewOutputFile(directory, `Model card, ${model.name}.pdf`, pdf, { isPrivate: true });
    }),

  /** Applies the differencing guard to a model card that is about to be printed, and records it as exported. */
  recordModelCardPrint: studyProcedure
    .input(DifferencingOptions.extend({ name: z.string() }))
    .handler(({ input: { name, ...options }, context: { db } }) => {
      const { uuid } = getRegistryEntry(db, name);
      guardExport(db, { model: { uuid, parts: ["card"] } }, options)();
    }),

  /** Returns what a model file would contain, for the user to review before sending it. */
  previewExport: studyProcedure.input(z.string()).handler(({ input: name, context: { study } }) => {
    const model = readExportedModel(study, name);
    appendAuditEntry(study, "view", `the vocabulary of ${model.name}`);
    return {
      ...describeExport(getPrivacyFacts(model)),
      vocabulary: listVocabulary(study, model),
      card: buildModelCard(model),
    };
  }),

  /** Returns the names of the frozen models that removing this patient would delete. */
  listModelsTrainedOnPatient: studyProcedure.input(z.string()).handler(({ input: patientId, context: { db } }) => {
    const { patientIds } = listDroppedPatientIds(db, resolvePatientId(db, patientId));
    const entries = listEntriesTrainedOn(db, { patientIds, noteIds: listPatientNoteIds(db, patientIds) });
    return entries.map(({ name }) => name);
  }),

  /** Returns the active model that a removal has deleted, while no other model has taken its place. */
  getRefreezeOffer: studyProcedure.handler(({ context: { db } }) =>
    findActiveEntry(db) ? null : findRefreezeOffer(db),
  ),

  getLastValidation: studyProcedure.handler(({ context: { db } }) => readSavedReport(db, lastValidation)),

  getLastMonitoring: studyProcedure.handler(({ context: { db } }) => readSavedReport(db, lastMonitoring)),
};
