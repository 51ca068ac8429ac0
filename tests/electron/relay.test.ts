import { once } from "node:events";
import { join } from "node:path";
import { MessageChannel } from "node:worker_threads";
import { createORPCClient } from "@orpc/client";
import { RPCLink } from "@orpc/client/message-port";
import { expect, onTestFinished, test } from "vitest";
import { EngineRelay, type RendererPort } from "../../electron/relay.ts";
import type { Api } from "../../main/api/router.ts";
import type { JobStatus } from "../../main/jobs/job-status.ts";
import { generateLabelledNotes } from "../support/notes.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";
import { createTempDirectory, writeTempFiles } from "../support/temp-files.ts";
import { createTinyLanguageModel } from "../support/tiny-models.ts";

const PATH_NOT_ALLOWED_MESSAGE = /Choose .* again/;

function startRelay(scriptPath = join(PROJECT_ROOT, "main/api/hosts/child.ts")): EngineRelay {
  const relay = new EngineRelay(process.execPath, scriptPath);
  onTestFinished(() => relay.stop());
  return relay;
}

/** Connects a client as a loaded page would, through a port that behaves like Electron's MessagePortMain. */
function connectPage(relay: EngineRelay) {
  const { port1: mainPort, port2: pagePort } = new MessageChannel();
  const port: RendererPort = {
    on: (event: string, listener: (event: { data: unknown }) => void) =>
      mainPort.on(event, (data: unknown) => listener({ data })),
    postMessage: (data) => mainPort.postMessage(data),
    start: () => mainPort.start(),
    close: () => mainPort.close(),
  };
  relay.attachPort(port);
  return { api: createORPCClient<Api>(new RPCLink({ port: pagePort })), unloadPage: () => pagePort.close() };
}

async function waitForJobs(api: Api, predicate: (jobs: JobStatus[]) => boolean): Promise<void> {
  for await (const { jobs } of await api.jobs.watch()) {
    if (predicate(jobs)) return;
  }
}

test("relays and validates calls, and allows only the paths that the user has granted", async () => {
  const relay = startRelay();
  const { api } = connectPage(relay);
  const parentDirectory = createTempDirectory();
  const extractDirectory = writeTempFiles({ "notes.csv": generateLabelledNotes(3) });
  const credentials = { directory: join(parentDirectory, "a.triptych"), passphrase: "secret" };
  await expect(api.studies.create(credentials)).rejects.toThrow(PATH_NOT_ALLOWED_MESSAGE);
  relay.grantPaths([parentDirectory]);
  await api.studies.create(credentials);
  await expect(api.jobs.start([{ kind: "cohort", window: -1 }])).rejects.toThrow(
    /Readmission window.* is not valid. Must be at least 1; got -1./,
  );
  await expect(api.jobs.start([{ kind: "import", paths: [extractDirectory] }])).rejects.toThrow(
    PATH_NOT_ALLOWED_MESSAGE,
  );
  await expect(api.jobs.start([{ kind: "report", out: `${parentDirectory}/../elsewhere` }])).rejects.toThrow(
    PATH_NOT_ALLOWED_MESSAGE,
  );
  await expect(api.files.list(parentDirectory)).rejects.toThrow(/system's dialog/);

  relay.grantPaths([extractDirectory]);
  await api.jobs.start([{ kind: "import", paths: [extractDirectory] }]);
  await waitForJobs(api, ([importJob]) => importJob?.state === "done");
  expect((await api.studies.getStatus()).recordCounts.noteCount).toBe(3);
});

test("a job keeps running after a page reload, and resumes after the engine crashes and restarts", async () => {
  const relay = startRelay();
  const parentDirectory = createTempDirectory();
  const extractDirectory = writeTempFiles({ "notes.csv": generateLabelledNotes(70) });
  const modelPath = await createTinyLanguageModel();
  const credentials = { directory: join(parentDirectory, "a.triptych"), passphrase: "secret" };
  relay.grantPaths([parentDirectory, extractDirectory, modelPath]);
  const firstPage = connectPage(relay);
  await firstPage.api.studies.create(credentials);
  await firstPage.api.jobs.start([
    { kind: "import", paths: [extractDirectory] },
    { kind: "summarize", summarizer: modelPath, maxTokens: 16 },
    { kind: "cohort" },
  ]);
  firstPage.unloadPage();

  await waitForJobs(connectPage(relay).api, ([, summarizeJob]) => Boolean(summarizeJob?.progress?.fraction));
  expect(relay.isBusy).toBe(true);
  process.kill(relay.pid!, "SIGKILL");
  await once(relay, "restarted");

  const { api } = connectPage(relay);
  await expect(api.studies.getStatus()).rejects.toThrow(/No study is open/);
  relay.grantPaths([parentDirectory]);
  await api.studies.open(credentials);
  expect((await api.studies.getStatus()).unfinished).toEqual([
    { kind: "summarize", screen: "summarize" },
    { kind: "cohort", screen: "cohort" },
  ]);
  await api.jobs.resume();
  await waitForJobs(api, (jobs) => jobs.every(({ state }) => state !== "queued" && state !== "running"));
  expect(await api.studies.getStatus()).toMatchObject({ summaries: { summarizedCount: 70 }, unfinished: [] });
});

test("rejects a pending call when the engine exits, and stops restarting an engine that always crashes", async () => {
  const relay = startRelay(join(writeTempFiles({ "broken.mjs": "process.exit(1)" }), "broken.mjs"));
  const failedEvent = once(relay, "failed");
  await expect(connectPage(relay).api.studies.listLocations()).rejects.toThrow(/closed|abort/i);
  await failedEvent;
});

test.for(["missing", "file/node"])('emits "failed" when Node cannot be spawned from the path %s', async (nodePath) => {
  const relay = new EngineRelay(join(writeTempFiles({ file: "" }), nodePath), "child.js");
  relay.grantPaths([createTempDirectory()]);
  await once(relay, "failed");
  expect(relay.pid).toBeUndefined();
  relay.stop();
});
