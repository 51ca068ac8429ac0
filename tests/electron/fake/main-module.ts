// A fake of the main process's `electron` module, typed by Electron's declarations. It throws where Electron's
// documentation says that Electron throws.
import { EventEmitter } from "node:events";
import type * as Electron from "electron";
import type { Browser } from "playwright-core";
import { FakeBrowserWindow, type PartialMembers, type WindowEnvironment } from "./browser-window.ts";

type BeforeRequestListener = NonNullable<Parameters<Electron.WebRequest["onBeforeRequest"]>[0]>;

/** Records what the app shows on the desktop, and holds the user's scripted responses. */
export class FakeDesktop {
  window: FakeBrowserWindow | undefined;
  menu: Electron.MenuItemConstructorOptions[] = [];
  readonly notifications: string[] = [];
  readonly revealedPaths: string[] = [];
  readonly errorBoxTitles: string[] = [];
  readonly openDialogCalls: Electron.OpenDialogOptions[] = [];
  /** Page errors and misuses of the Electron API. */
  readonly errors: string[] = [];
  readonly powerSaveBlockerIds = new Set<number>();
  /** A queue of the paths that the next file dialogs return. */
  readonly openDialogResponses: string[][] = [];
  /** A queue of the button labels that answer the next message boxes. */
  readonly messageBoxResponses: string[] = [];
  hasQuit = false;
}

function createFakeSession() {
  const protocolHandlers = new Map<string, Parameters<Electron.Protocol["handle"]>[1]>();
  const listeners: { beforeRequest?: BeforeRequestListener } = {};
  return {
    protocolHandlers,
    listeners,
    protocol: {
      handle: (scheme, handler) => void protocolHandlers.set(scheme, handler),
    } satisfies Partial<Electron.Protocol>,
    webRequest: { onBeforeRequest: (listener: BeforeRequestListener) => void (listeners.beforeRequest = listener) },
    on: () => {},
    ...({
      setSpellCheckerEnabled: () => {},
      setSpellCheckerLanguages: () => {},
      setPermissionRequestHandler: () => {},
      setPermissionCheckHandler: () => {},
    } satisfies PartialMembers<Electron.Session>),
  };
}

function createFakeDialog(desktop: FakeDesktop) {
  return {
    showErrorBox: (title) => void desktop.errorBoxTitles.push(title),
    showOpenDialog(
      windowOrOptions: Electron.BaseWindow | Electron.OpenDialogOptions,
      options?: Electron.OpenDialogOptions,
    ) {
      desktop.openDialogCalls.push(options ?? (windowOrOptions as Electron.OpenDialogOptions));
      const filePaths = desktop.openDialogResponses.shift() ?? [];
      return Promise.resolve({ canceled: filePaths.length === 0, filePaths });
    },
    showMessageBoxSync(
      windowOrOptions: Electron.BaseWindow | Electron.MessageBoxSyncOptions,
      options?: Electron.MessageBoxSyncOptions,
    ) {
      const { message, buttons = [] } = options ?? (windowOrOptions as Electron.MessageBoxSyncOptions);
      const buttonIndex = buttons.indexOf(desktop.messageBoxResponses.shift() ?? "");
      if (buttonIndex < 0) throw new Error(`messageBoxResponses has no response for the message box "${message}".`);
      return buttonIndex;
    },
  } satisfies Partial<Electron.Dialog>;
}

export function createMainModule(desktop: FakeDesktop, browser: Browser) {
  let isReady = false;
  const assertReady = (apiName: string) => {
    if (!isReady) throw new Error(`${apiName} can only be used after the app is ready.`);
  };
  const assertNotReady = (apiName: string) => {
    if (isReady) throw new Error(`${apiName} can only be used before the app is ready.`);
  };
  const app = Object.assign(new EventEmitter(), {
    isPackaged: false,
    commandLine: {
      appendSwitch: () => assertNotReady("appendSwitch"),
    } as Partial<Electron.CommandLine> as Electron.CommandLine,
    enableSandbox: () => assertNotReady("enableSandbox"),
    configureHostResolver: () => assertReady("configureHostResolver"),
    requestSingleInstanceLock: () => true,
    setAppUserModelId: () => {},
    setToastActivatorCLSID: () => {},
    setAboutPanelOptions: () => {},
    getVersion: () => "0.0.0",
    async whenReady() {
      await new Promise((resolve) => setImmediate(resolve));
      isReady = true;
    },
    quit() {
      desktop.window?.close();
      desktop.hasQuit = !desktop.window;
    },
  } satisfies PartialMembers<Electron.App>);

  const sessionsByPartition = new Map<string, ReturnType<typeof createFakeSession>>();
  function getSession(partition: string) {
    assertReady("session.fromPartition");
    let session = sessionsByPartition.get(partition);
    if (!session) {
      session = createFakeSession();
      sessionsByPartition.set(partition, session);
      app.emit("session-created", session);
    }
    return session;
  }

  const invokeHandlers = new Map<string, Parameters<Electron.IpcMain["handle"]>[1]>();
  const ipcMain = Object.assign(new EventEmitter(), {
    handle: (channel, handler) => void invokeHandlers.set(channel, handler),
  } satisfies PartialMembers<Electron.IpcMain>);

  const environment: WindowEnvironment = {
    browser,
    reportError: (message) => desktop.errors.push(message),
    async handleRequest(partition, url) {
      const { listeners, protocolHandlers } = getSession(partition);
      const { cancel } = await new Promise<Electron.CallbackResponse>((resolve) => {
        if (listeners.beforeRequest)
          listeners.beforeRequest({ url } as Electron.OnBeforeRequestListenerDetails, resolve);
        else resolve({});
      });
      if (cancel) return undefined;
      const handler = protocolHandlers.get(new URL(url).protocol.slice(0, -1));
      if (!handler) desktop.errors.push(`The request for ${url} would have reached the network.`);
      return handler?.(new Request(url));
    },
    dispatchIpc(method, channel, event, args) {
      if (method === "invoke") {
        return invokeHandlers.get(channel)!(event as Electron.IpcMainInvokeEvent, ...args) as unknown;
      }
      ipcMain.emit(channel, event, ...args);
      if (method === "sendSync" && !("returnValue" in event)) {
        desktop.errors.push(`sendSync on channel "${channel}" would block forever: returnValue was not set.`);
      }
      return undefined;
    },
  };

  let lastBlockerId = 0;
  return {
    app,
    ipcMain,
    session: { fromPartition: getSession },
    dialog: createFakeDialog(desktop),
    powerMonitor: new EventEmitter(),
    nativeTheme: { shouldUseDarkColors: false } satisfies PartialMembers<Electron.NativeTheme>,
    protocol: {
      registerSchemesAsPrivileged: () => assertNotReady("registerSchemesAsPrivileged"),
    } satisfies Partial<Electron.Protocol>,
    shell: { showItemInFolder: (path) => void desktop.revealedPaths.push(path) } satisfies Partial<Electron.Shell>,
    powerSaveBlocker: {
      start() {
        desktop.powerSaveBlockerIds.add(++lastBlockerId);
        return lastBlockerId;
      },
      stop: (id) => desktop.powerSaveBlockerIds.delete(id),
    } satisfies Partial<Electron.PowerSaveBlocker>,
    Menu: {
      buildFromTemplate: (template) => template as unknown as Electron.Menu,
      setApplicationMenu: (menu) => void (desktop.menu = menu as unknown as FakeDesktop["menu"]),
    } satisfies Partial<typeof Electron.Menu>,
    Notification: class extends EventEmitter implements PartialMembers<Electron.Notification> {
      readonly body: string;
      constructor({ body = "" }: Electron.NotificationConstructorOptions) {
        super();
        assertReady("Notification");
        this.body = body;
      }
      show(): void {
        desktop.notifications.push(this.body);
      }
    },
    BrowserWindow: class extends FakeBrowserWindow {
      constructor(options: Electron.BrowserWindowConstructorOptions) {
        assertReady("BrowserWindow");
        super(environment, options);
        desktop.window = this;
        app.emit("web-contents-created", {}, this.webContents);
        // Electron emits "window-all-closed" only after the window's own "closed" listeners have run.
        this.once("closed", () => {
          desktop.window = undefined;
          setImmediate(() => app.emit("window-all-closed"));
        });
      }
    },
  };
}
