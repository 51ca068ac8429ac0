import { dirname } from "node:path";
import { type BrowserWindow, dialog, ipcMain, type IpcMainEvent, Notification, shell } from "electron";
import { IPC_CHANNELS, type PickRequest } from "./bridge.ts";
import { isFromApp } from "./hardening.ts";
import type { EngineRelay } from "./relay.ts";

/** Matches an absolute POSIX or drive-letter path, and no UNC path. */
const LOCAL_PATH_PATTERN = /^(\/[^/\\]|[a-z]:)/i;

/** Handles the messages on `channel` that come from the app's own page, and ignores all others. */
function handleAppMessages(channel: string, handler: (payload: string, event: IpcMainEvent) => void): void {
  ipcMain.on(channel, (event, payload: unknown) => {
    if (isFromApp(event)) handler(String(payload), event);
    // A `sendSync` caller blocks until this is set.
    event.returnValue = null;
  });
}

/** Implements the main process's side of `DesktopBridge`. */
export function registerIpcHandlers(window: BrowserWindow, relay: EngineRelay): void {
  handleAppMessages(IPC_CHANNELS.connectEngine, (_payload, { ports: [port] }) => {
    if (port) relay.attachPort(port);
  });
  handleAppMessages(IPC_CHANNELS.grantPath, (path) => relay.grantPaths([path]));
  handleAppMessages(IPC_CHANNELS.showInFileManager, (path) => {
    // The file manager would open a network connection for a UNC path.
    if (LOCAL_PATH_PATTERN.test(path)) shell.showItemInFolder(path);
  });
  handleAppMessages(IPC_CHANNELS.showNotification, (body) => {
    if (!window.isFocused()) new Notification({ title: "Triptych", body }).show();
  });

  // Without a `defaultPath`, every dialog opens in Downloads.
  let lastDirectory: string | undefined;
  ipcMain.handle(IPC_CHANNELS.pickPaths, async (event, { kind, title }: PickRequest) => {
    if (!isFromApp(event)) return [];
    // On Windows and Linux, one dialog cannot select both files and directories.
    const { filePaths } = await dialog.showOpenDialog(window, {
      title: typeof title === "string" ? title : undefined,
      defaultPath: lastDirectory,
      properties:
        kind === "directory"
          ? ["openDirectory", "createDirectory", "dontAddToRecent"]
          : ["openFile", "multiSelections", "dontAddToRecent"],
    });
    if (filePaths[0]) lastDirectory = dirname(filePaths[0]);
    relay.grantPaths(filePaths);
    return filePaths;
  });
}
