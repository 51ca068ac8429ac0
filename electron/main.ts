import { join } from "node:path";
import { app, BrowserWindow, dialog, Menu, nativeTheme, powerMonitor, powerSaveBlocker } from "electron";
import { IPC_CHANNELS, type ShellEvent } from "./bridge.ts";
import { APP_URL, hardenApp, serveRenderer, WEB_PREFERENCES } from "./hardening.ts";
import { registerIpcHandlers } from "./ipc-handlers.ts";
import { buildApplicationMenu } from "./menu.ts";
import { EngineRelay } from "./relay.ts";

const BUILD_DIRECTORY = join(import.meta.dirname, "..");

/** The CLI's full path: `triptych` alone is not on the PATH on Windows, and starts this window where the deb is installed. */
const CLI_COMMAND = app.isPackaged ? `"${join(process.resourcesPath, "bin/triptych")}"` : "npm run triptych --";

/** Starts the engine on plain Node (the bundled one, or that of `npm start`), because Electron's allocator cannot hold a model. */
function startEngine(): EngineRelay {
  if (!app.isPackaged) {
    return new EngineRelay(process.env.TRIPTYCH_NODE ?? "node", join(BUILD_DIRECTORY, "../main/api/hosts/child.ts"));
  }
  const nodePath = join(process.resourcesPath, "node", process.platform === "win32" ? "node.exe" : "node");
  return new EngineRelay(nodePath, join(process.resourcesPath, "engine/main/api/hosts/child.js"));
}

function blockSleepWhileBusy(relay: EngineRelay): void {
  let blockerId: number | undefined;
  relay.on("busy", (isBusy) => {
    if (blockerId !== undefined) powerSaveBlocker.stop(blockerId);
    blockerId = isBusy ? powerSaveBlocker.start("prevent-app-suspension") : undefined;
  });
}

/** Returns true if the user agrees to stop the running job and quit. */
function confirmQuit(window: BrowserWindow): boolean {
  const buttonIndex = dialog.showMessageBoxSync(window, {
    type: "question",
    message: "A job is running. Stop it and quit?",
    detail: "Progress is saved. You can resume the next time you open the study.",
    buttons: ["Keep running", "Stop and quit"],
    defaultId: 0,
    cancelId: 0,
  });
  return buttonIndex === 1;
}

function quitWithError(title: string, message: string): void {
  dialog.showErrorBox(title, message);
  app.quit();
}

function openWindow(): void {
  serveRenderer(join(BUILD_DIRECTORY, "renderer"));
  const window = new BrowserWindow({
    width: 1360,
    height: 860,
    minWidth: 1024,
    minHeight: 640,
    backgroundColor: nativeTheme.shouldUseDarkColors ? "#12161c" : "#f6f7f9",
    webPreferences: { ...WEB_PREFERENCES, preload: join(BUILD_DIRECTORY, "preload/preload.cjs") },
  });
  const sendEvent = (event: ShellEvent) => window.webContents.send(IPC_CHANNELS.shellEvent, event);
  const relay = startEngine();
  registerIpcHandlers(window, relay);
  blockSleepWhileBusy(relay);
  // Linux has no defaults for the About panel.
  app.setAboutPanelOptions({ applicationName: "Triptych", applicationVersion: app.getVersion() });
  Menu.setApplicationMenu(buildApplicationMenu(sendEvent));

  // Linux does not emit "lock-screen".
  powerMonitor.on("lock-screen", () => relay.lockStudy());
  powerMonitor.on("suspend", () => relay.lockStudy());
  relay.on("restarted", () => sendEvent("engine-restarted"));
  relay.on("failed", () =>
    quitWithError(
      "Triptych's engine cannot run",
      `Your studies are not affected. Reinstall Triptych, or run this command to find the cause:\n\n${CLI_COMMAND} doctor`,
    ),
  );
  window.on("close", (event) => {
    if (relay.isBusy && !confirmQuit(window)) event.preventDefault();
  });
  window.on("closed", () => relay.stop());
  window.webContents.on("render-process-gone", (_event, { reason }) => {
    // Jobs run in the engine, so a reload fully recovers from a renderer crash.
    if (reason !== "launch-failed" && reason !== "integrity-failure") window.reload();
    else quitWithError("Triptych's window cannot open", `To use a browser instead, run:\n\n${CLI_COMMAND} serve`);
  });
  app.on("second-instance", () => {
    if (window.isMinimized()) window.restore();
    window.focus();
  });
  void window.loadURL(APP_URL);
}

if (app.requestSingleInstanceLock()) {
  // Windows shows notifications only if this matches the installer's app ID.
  app.setAppUserModelId("org.triptych.app");
  // Without a fixed CLSID, Electron registers a new random one at each launch.
  if (process.platform === "win32") app.setToastActivatorCLSID("{B718DD4F-5FFF-4127-AC25-21D319483AC1}");
  hardenApp();
  app.on("window-all-closed", () => app.quit());
  // A top-level await would deadlock: the app becomes ready only after this module has been evaluated.
  void app.whenReady().then(openWindow);
} else {
  app.quit();
}
