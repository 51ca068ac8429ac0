import { createRouterClient, type RouterClient } from "@orpc/server";
import { cohortRouter } from "./cohort.ts";
import { contactsRouter } from "./contacts.ts";
import { deploymentRouter } from "./deployment.ts";
import { doctor } from "./doctor.ts";
import { draftSettingsRouter } from "./draft-settings.ts";
import { dropsRouter } from "./drops.ts";
import type { Engine } from "./engine.ts";
import { exportsRouter } from "./exports.ts";
import { filesRouter } from "./files.ts";
import { ingestRouter } from "./ingest.ts";
import { jobsRouter } from "./jobs.ts";
import { listsRouter } from "./lists.ts";
import { modelsRouter } from "./models.ts";
import { notesRouter } from "./notes.ts";
import { protocolRouter, resultsRouter } from "./results.ts";
import { reviewRouter } from "./review.ts";
import { securityRouter } from "./security.ts";
import { studiesRouter } from "./studies.ts";
import { summariesRouter } from "./summaries.ts";
import { trainingRouter } from "./training.ts";

export const router = {
  studies: studiesRouter,
  security: securityRouter,
  doctor,
  jobs: jobsRouter,
  draftSettings: draftSettingsRouter,
  ingest: ingestRouter,
  notes: notesRouter,
  cohort: cohortRouter,
  summaries: summariesRouter,
  training: trainingRouter,
  results: resultsRouter,
  review: reviewRouter,
  lists: listsRouter,
  drops: dropsRouter,
  contacts: contactsRouter,
  deployment: deploymentRouter,
  protocol: protocolRouter,
  exports: exportsRouter,
  models: modelsRouter,
  files: filesRouter,
};

export type Api = RouterClient<typeof router>;

/** Returns an in-process client of the router, with the same input validation as a remote one. */
export function createLocalApi(engine: Engine): Api {
  return createRouterClient(router, { context: { engine, commandLine: true } });
}
