// A fake of the `electron` module as a sandboxed preload script sees it.
import type { ContextBridge, IpcRenderer, IpcRendererEvent, WebUtils } from "electron";

export type IpcMethod = "send" | "sendSync" | "invoke";

export type MessageToMain =
  | { method: IpcMethod; channel: string; args: unknown[]; portIds: number[] }
  | { method: "port"; portId: number; data: unknown };

export type MessageToRenderer =
  | { channel: string; args: unknown[] }
  | { portId: number; data: unknown }
  | { portId: number; closed: true }
  | { draggedPathsByName: Record<string, string> };

/** The page's globals that carry messages to and from the test process. */
export interface IpcTransport {
  sendToMain(message: MessageToMain): Promise<unknown>;
  deliverToRenderer(message: MessageToRenderer): void;
}

/** This function's source is evaluated in Chromium, so it must not refer to any value outside it. */
export function createRendererModule() {
  type IpcListener = (event: IpcRendererEvent, ...args: unknown[]) => void;
  const transport = globalThis as unknown as IpcTransport;
  const listenersByChannel = new Map<string, Set<IpcListener>>();
  const ports: MessagePort[] = [];
  let draggedPathsByName: Record<string, string> = {};

  transport.deliverToRenderer = (message) => {
    if ("draggedPathsByName" in message) draggedPathsByName = message.draggedPathsByName;
    else if ("closed" in message) ports[message.portId]?.close();
    else if ("portId" in message) ports[message.portId]?.postMessage(message.data);
    else {
      const listeners = listenersByChannel.get(message.channel) ?? [];
      for (const listener of listeners) listener({} as IpcRendererEvent, ...message.args);
    }
  };
  /** Forwards the messages of `port` to the main process, and returns the port's ID. */
  const registerPort = (port: MessagePort) => {
    const portId = ports.push(port) - 1;
    port.addEventListener("message", ({ data }) => void transport.sendToMain({ method: "port", portId, data }));
    port.start();
    return portId;
  };

  const ipcRenderer = {
    send: (channel, ...args) => void transport.sendToMain({ method: "send", channel, args, portIds: [] }),
    // A page cannot block here. Messages stay in order, which is the only guarantee that the preload script needs.
    sendSync: (channel, ...args) => void transport.sendToMain({ method: "sendSync", channel, args, portIds: [] }),
    invoke: (channel, ...args) => transport.sendToMain({ method: "invoke", channel, args, portIds: [] }),
    postMessage: (channel, message, transfer = []) =>
      void transport.sendToMain({ method: "send", channel, args: [message], portIds: transfer.map(registerPort) }),
    on(channel, listener): IpcRenderer {
      listenersByChannel.set(channel, (listenersByChannel.get(channel) ?? new Set<IpcListener>()).add(listener));
      return this as IpcRenderer;
    },
    off(channel, listener): IpcRenderer {
      listenersByChannel.get(channel)?.delete(listener);
      return this as IpcRenderer;
    },
  } satisfies Partial<IpcRenderer>;
  return {
    ipcRenderer,
    contextBridge: {
      exposeInMainWorld: (name, api) => void Object.assign(globalThis, { [name]: Object.freeze(api) as unknown }),
    } satisfies Partial<ContextBridge>,
    webUtils: { getPathForFile: (file) => draggedPathsByName[file.name] ?? "" } satisfies WebUtils,
  };
}
