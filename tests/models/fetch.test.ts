import { hash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import yazl from "yazl";
import { ProgressReporter } from "../../main/lib/progress.ts";
import { addModel } from "../../main/models/add-model.ts";
import { verifyModelChecksum, writeChecksums } from "../../main/models/checksum.ts";
import { CUDA_PACKS } from "../../main/models/cuda-pack.ts";
import { HubAccessError } from "../../main/models/download.ts";
import { fetchCudaPack, fetchModel } from "../../main/models/fetch.ts";
import { findInstalledCudaPack, getLibraryDirectory, listLibraryModels } from "../../main/models/library.ts";
import { PROJECT_ROOT } from "../support/prerequisites.ts";
import { createTempDirectory } from "../support/temp-files.ts";

const WEIGHTS = "the weights";

/** Starts a hub on loopback that redirects to storage, as the real one does. Returns the live list of requested URLs. */
async function startMockHub(): Promise<string[]> {
  const requestedUrls: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    requestedUrls.push(url);
    if (url.startsWith("/gated/")) response.writeHead(403).end();
    else if (url.startsWith("/storage/")) response.end(url.includes("/damaged/") ? "other" : WEIGHTS);
    else response.writeHead(302, { location: `/storage${url}`, "x-linked-etag": `"${hash("sha256", WEIGHTS)}"` }).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  onTestFinished(() => void server.close());
  return requestedUrls;
}

const fetchFromRepository = (repository: string) =>
  fetchModel(
    { name: "m.gguf", repository, files: ["m.gguf"], format: "gguf" },
    getLibraryDirectory(),
    new ProgressReporter(),
  );

test("a model is downloaded once, and its checksum file detects later damage", async () => {
  const requestedUrls = await startMockHub();
  const path = await fetchFromRepository("good/model");
  expect(readFileSync(`${path}.sha256`, "utf8")).toBe(`${hash("sha256", WEIGHTS)}  m.gguf\n`);
  expect(await listLibraryModels()).toMatchObject([{ name: "m.gguf", kind: "language model" }]);
  requestedUrls.length = 0;
  await fetchFromRepository("good/model");
  expect(requestedUrls).toEqual([]);
  writeFileSync(path, "the weighs");
  await expect(verifyModelChecksum(path)).rejects.toThrow(/does not match its checksum/);
});

test("denied access and a damaged download give different errors, and leave no model", async () => {
  await startMockHub();
  await expect(fetchFromRepository("gated/model")).rejects.toThrow(HubAccessError);
  await expect(fetchFromRepository("damaged/model")).rejects.toThrow(/arrived damaged/);
  expect(existsSync(join(getLibraryDirectory(), "m.gguf"))).toBe(false);
});

test("no binary of onnxruntime-node holds the telemetry uploader", () => {
  const files = readdirSync(join(PROJECT_ROOT, "node_modules/onnxruntime-node/bin"), {
    recursive: true,
    withFileTypes: true,
  }).filter((entry) => entry.isFile());
  expect(files.length).toBeGreaterThan(1);
  expect(
    files.filter(({ parentPath, name }) => readFileSync(join(parentPath, name)).includes("events.data.microsoft")),
  ).toEqual([]);
});

test("a CUDA pack is unpacked with its licence, added like a model, and rejected once a library differs", async () => {
  const zip = new yazl.ZipFile();
  const files = { "nvidia/lib/libtest.so": "the library", "nvidia/lib/other.a": "", "info/License.txt": "the terms" };
  for (const [name, text] of Object.entries(files)) zip.addBuffer(Buffer.from(text), name);
  zip.end();
  const archive = await buffer(zip.outputStream);
  await using server = createServer((_, response) => response.end(archive)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const pack = {
    name: "pack",
    cudaVersion: 12 as const,
    platform: process.platform,
    archiveUrls: [`http://127.0.0.1:${(server.address() as AddressInfo).port}/a.whl`],
    libraries: { "libtest.so": hash("sha256", "the library") },
  };
  Object.assign(CUDA_PACKS, { pack });
  onTestFinished(() => void Reflect.deleteProperty(CUDA_PACKS, "pack"));

  const path = await fetchCudaPack(pack, createTempDirectory(), new ProgressReporter());
  expect(readdirSync(path).sort()).toEqual(["NVIDIA-licence.txt", "libtest.so"]);
  await addModel(path, new ProgressReporter());
  expect(await listLibraryModels()).toMatchObject([
    { kind: "CUDA pack", path: (await findInstalledCudaPack())?.directory },
  ]);
  // A regenerated checksum file must not make a modified library acceptable.
  writeFileSync(join(path, "libtest.so"), "other code");
  await writeChecksums(path);
  await expect(addModel(path, new ProgressReporter())).rejects.toThrow(/not the file that NVIDIA published/);
});
