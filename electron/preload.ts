import { contextBridge, ipcRenderer, webUtils } from "electron";
import { type DesktopBridge, ENGINE_PORT_MESSAGE, IPC_CHANNELS, type ShellEvent } from "./bridge.ts";

const bridge: DesktopBridge = {
  getPathForFile(file) {
    // A script cannot construct a File that has a path, so the user dropped this one, and the engine may read it.
    const path = webUtils.getPathForFile(file);
    // Synchronous, so that the grant reaches the engine before any call that uses the path.
    if (path) ipcRenderer.sendSync(IPC_CHANNELS.grantPath, path);
    return path;
  },
  pickPaths: (request) => ipcRenderer.invoke(IPC_CHANNELS.pickPaths, request) as Promise<string[]>,
  requestEnginePort() {
    const { port1, port2 } = new MessageChannel();
    ipcRenderer.postMessage(IPC_CHANNELS.connectEngine, null, [port1]);
    window.postMessage(ENGINE_PORT_MESSAGE, "/", [port2]);
  },
  subscribe(listener) {
    // Electron's IpcRendererEvent must not reach the page.
    const forwardEvent = (_ipcEvent: unknown, event: ShellEvent) => listener(event);
    ipcRenderer.on(IPC_CHANNELS.shellEvent, forwardEvent);
    return () => void ipcRenderer.off(IPC_CHANNELS.shellEvent, forwardEvent);
  },
  showNotification: (text) => ipcRenderer.send(IPC_CHANNELS.showNotification, text),
  showInFileManager: (path) => ipcRenderer.send(IPC_CHANNELS.showInFileManager, path),
};

contextBridge.exposeInMainWorld("triptych", bridge);
