// `npm run dist -- --node FOLDER`: builds this platform's installers, which include the unpacked Node release in FOLDER.
import { execSync } from "node:child_process";
import { cpSync, globSync, mkdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { type AfterPackContext, build } from "electron-builder";
import { computeFileSha256 } from "../main/models/sha256.ts";
import manifest from "../package.json" with { type: "json" };

const { values: flags } = parseArgs({
  options: {
    node: { type: "string" },
    electron: { type: "string" },
    homepage: { type: "string" },
    dir: { type: "boolean" },
  },
});
const RESOURCES_DIRECTORY = "out/resources";
const ENGINE_DIRECTORY = "out/resources/engine";
const MODULES_DIRECTORY = join(ENGINE_DIRECTORY, "node_modules");
const isWindows = process.platform === "win32";

/** The Visual C++ runtime libraries that ONNX Runtime, llama.cpp and Dawn import. Windows does not include them. */
const VISUAL_CPP_LIBRARIES = ["msvcp140", "msvcp140_1", "msvcp140_atomic_wait", "vcruntime140", "vcruntime140_1"];

/** Prepares the asar archive's content: the shell and renderer bundles. Plain Node cannot read asar, so the engine is outside it. */
function copyApp(): void {
  for (const bundle of ["shell", "preload", "renderer"])
    cpSync(join("out", bundle), join("out/app/out", bundle), { recursive: true });
  const { name, version, description, license, type, main } = manifest;
  writeFileSync(
    "out/app/package.json",
    JSON.stringify({
      name,
      version,
      description,
      license,
      type,
      main,
      productName: "Triptych",
      // Linux matches the window to its launcher and icon by this name.
      desktopName: "org.triptych.app.desktop",
      homepage: flags.homepage,
      author: "The Triptych project",
    }),
  );
}

function installEngine(nodeDirectory: string): void {
  cpSync("out/engine", ENGINE_DIRECTORY, { recursive: true });
  for (const file of ["package.json", "package-lock.json", ".npmrc"]) cpSync(file, join(ENGINE_DIRECTORY, file));
  execSync("npm ci --omit=dev --prefer-offline --no-audit", { cwd: ENGINE_DIRECTORY, stdio: "inherit" });
  const { platform, arch } = process;
  // Command shims, and native binaries for other platforms.
  const unusedPatterns = [
    ".bin",
    `@node-llama-cpp/!(*-${arch}*)`,
    `onnxruntime-node/bin/*/!(${platform})`,
    `onnxruntime-node/bin/*/${platform}/!(${arch})`,
    `webgpu/dist/!(${platform}-${arch})`,
  ];
  for (const path of globSync(unusedPatterns, { cwd: MODULES_DIRECTORY }))
    rmSync(join(MODULES_DIRECTORY, path), { recursive: true });
  const nodeFileName = isWindows ? "node.exe" : "node";
  cpSync(
    realpathSync(join(nodeDirectory, isWindows ? "" : "bin", nodeFileName)),
    join(RESOURCES_DIRECTORY, "node", nodeFileName),
  );
  cpSync("build/bin", join(RESOURCES_DIRECTORY, "bin"), { recursive: true });
  cpSync("docs", join(RESOURCES_DIRECTORY, "docs"), { recursive: true });
}

/** Windows looks for an addon's libraries in the addon's directory, and not in that of node.exe. */
function copyVisualCppRuntime(): void {
  const systemDirectory = join(process.env.SystemRoot!, "System32");
  for (const addon of globSync("{@node-llama-cpp,onnxruntime-node,webgpu}/**/*.node", { cwd: MODULES_DIRECTORY }))
    for (const name of VISUAL_CPP_LIBRARIES)
      cpSync(join(systemDirectory, `${name}.dll`), join(MODULES_DIRECTORY, dirname(addon), `${name}.dll`));
}

function writeLicenceNotices(nodeDirectory: string): void {
  const dependencyLicences = globSync("**/{LICEN[CS]E,[Ll]icen[cs]e,NOTICE,COPYING}{,.md,.txt,-MIT}", {
    cwd: MODULES_DIRECTORY,
  }).sort();
  const notices = [
    { title: "Triptych", path: "LICENSE" },
    { title: "Node.js", path: join(nodeDirectory, "LICENSE") },
    { title: "The window's libraries", path: "out/renderer/licences.md" },
    { title: "The RTF reader's libraries", path: "out/engine/main/ingest/formats/rtf-licences.md" },
    ...globSync("out/engine/resources/fonts/*.LICENSE").map((path) => ({
      title: `The font ${basename(path, ".LICENSE")}`,
      path,
    })),
    ...dependencyLicences.map((path) => ({ title: dirname(path), path: join(MODULES_DIRECTORY, path) })),
  ].filter(({ path }) => statSync(path).isFile());
  writeFileSync(
    join(RESOURCES_DIRECTORY, "LICENCES.txt"),
    notices.map(({ title, path }) => `===== ${title}\n\n${readFileSync(path, "utf8")}`).join("\n\n"),
  );
  writeFileSync(
    join(RESOURCES_DIRECTORY, "sbom.cdx.json"),
    execSync("npm sbom --sbom-format cyclonedx --package-lock-only", { maxBuffer: 2 ** 28 }),
  );
}

/** On Windows, tensor cores need a Vulkan loader. Dawn looks for one beside itself first, so it gets Electron's. */
function copyVulkanLoader({ appOutDir }: AfterPackContext): void {
  const dawnDirectory = join(appOutDir, `resources/engine/node_modules/webgpu/dist/win32-${process.arch}`);
  cpSync(join(appOutDir, "vulkan-1.dll"), join(dawnDirectory, "vulkan-1.dll"));
}

async function writeChecksums(): Promise<void> {
  let checksumList = "";
  for (const name of globSync("*.{exe,zip,deb,gz,json}", { cwd: "dist" }).sort())
    checksumList += `${await computeFileSha256(join("dist", name))}  ${name}\n`;
  writeFileSync("dist/SHA256SUMS", checksumList);
}

if (!flags.node) throw new Error("--node is required: the directory of an unpacked official Node 26 release.");
if (!isWindows && !flags.dir && !flags.homepage)
  throw new Error("--homepage is required: a deb package must have the project's URL.");
for (const directory of [RESOURCES_DIRECTORY, "out/app", "dist"]) rmSync(directory, { recursive: true, force: true });
mkdirSync(RESOURCES_DIRECTORY);
copyApp();
installEngine(flags.node);
if (isWindows) copyVisualCppRuntime();
writeLicenceNotices(flags.node);
await build({
  dir: flags.dir,
  config: {
    extends: "build/electron-builder.yml",
    electronDist: flags.electron,
    // Keeps the checkout's dependencies out of the archive. With `npmRebuild: false`, this hook is never called.
    beforeBuild: () => false,
    afterPack: isWindows ? copyVulkanLoader : null,
  },
});
cpSync(join(RESOURCES_DIRECTORY, "sbom.cdx.json"), "dist/sbom.cdx.json");
await writeChecksums();
