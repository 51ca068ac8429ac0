// A fake BrowserWindow that loads the real page and the real preload script in Chromium.
import { EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import type * as Electron from "electron";
import type { Browser, Page, Route } from "playwright-core";
import {
  createRendererModule,
  type IpcMethod,
  type IpcTransport,
  type MessageToMain,
  type MessageToRenderer,
} from "./renderer-module.ts";

const APP_ORIGIN = "app://triptych/";
/** Chromium alone cannot load the `app:` scheme. Requests to this origin are intercepted, and never reach the network. */
const SUBSTITUTE_ORIGIN = "https://triptych.invalid/";

/** The `require` of a sandboxed preload script, as source text. */
const SANDBOXED_REQUIRE_SOURCE = `(name) => {
  if (name !== "electron") throw new Error("A sandboxed preload script cannot require " + name);
  return electron;
}`;

/** What a window needs from the fake main process. */
export interface WindowEnvironment {
  browser: Browser;
  /** Handles a request as the window's session would. Resolves to undefined if the session cancels it. */
  handleRequest(partition: string, url: string): Promise<Response | undefined>;
  dispatchIpc(method: IpcMethod, channel: string, event: object, args: unknown[]): unknown;
  reportError(message: string): void;
}

/** Any subset of `T`, without the EventEmitter methods, which Electron overloads for each event. */
export type PartialMembers<T> = Partial<Omit<T, keyof EventEmitter>>;

export class FakeBrowserWindow
  extends EventEmitter
  implements PartialMembers<Omit<Electron.BrowserWindow, "webContents">>
{
  readonly options: Electron.BrowserWindowConstructorOptions;
  hasFocus = true;
  readonly #environment: WindowEnvironment;
  readonly #deferredPage = Promise.withResolvers<Page>();
  readonly #webContents = Object.assign(new EventEmitter(), {
    send: (channel, ...args) => void this.sendToRenderer({ channel, args }),
    setWindowOpenHandler: () => {},
  } satisfies PartialMembers<Electron.WebContents>);
  #portsById = new Map<number, EventEmitter>();
  #lastDelivery: Promise<unknown> = Promise.resolve();
  #isDestroyed = false;

  constructor(environment: WindowEnvironment, options: Electron.BrowserWindowConstructorOptions) {
    super();
    this.#environment = environment;
    this.options = options;
  }

  /** Resolves when the page has loaded. */
  get page(): Promise<Page> {
    return this.#deferredPage.promise;
  }

  get webContents() {
    this.#assertNotDestroyed();
    return this.#webContents;
  }

  isFocused(): boolean {
    this.#assertNotDestroyed();
    return this.hasFocus;
  }

  isMinimized(): boolean {
    this.#assertNotDestroyed();
    return false;
  }

  focus(): void {
    this.#assertNotDestroyed();
    this.hasFocus = true;
  }

  reload(): void {
    void this.page.then((page) => page.reload());
  }

  loadURL(url: string): Promise<void> {
    const loaded = this.#loadPage(url);
    // Electron also marks this promise's rejection as handled.
    loaded.catch(() => {});
    return loaded;
  }

  close(): void {
    let isPrevented = false;
    this.emit("close", { preventDefault: () => (isPrevented = true) });
    if (isPrevented) return;
    this.#isDestroyed = true;
    this.#lastDelivery = this.page.then((page) => page.close());
    this.emit("closed");
  }

  /** Delivers messages in order, as Electron does. */
  sendToRenderer(message: MessageToRenderer): Promise<unknown> {
    this.#lastDelivery = this.#lastDelivery
      .then(async () => {
        const page = await this.page;
        return page.evaluate((payload) => (globalThis as unknown as IpcTransport).deliverToRenderer(payload), message);
      })
      // The page may be closing or reloading.
      .catch(() => {});
    return this.#lastDelivery;
  }

  #assertNotDestroyed(): void {
    if (this.#isDestroyed) throw new TypeError("Object has been destroyed");
  }

  async #loadPage(url: string): Promise<void> {
    const page = await this.#environment.browser.newPage({
      viewport: { width: this.options.width!, height: this.options.height! },
      reducedMotion: "reduce",
    });
    page.on("pageerror", ({ message }) => this.#environment.reportError(message));
    page.on("console", (message) => {
      if (message.type() === "error") this.#environment.reportError(message.text());
    });
    await page.route("**/*", (route) => this.#handleRoute(route));
    await page.exposeBinding("sendToMain", ({ frame }, message: MessageToMain) =>
      this.#handleRendererMessage(frame.url(), message),
    );
    const preloadSource = readFileSync(this.options.webPreferences!.preload!, "utf8");
    await page.addInitScript(`{
      const electron = (${String(createRendererModule)})();
      const require = ${SANDBOXED_REQUIRE_SOURCE};
      {${preloadSource}
      }
    }`);
    await page.goto(url.replace(APP_ORIGIN, SUBSTITUTE_ORIGIN));
    this.#deferredPage.resolve(page);
  }

  async #handleRoute(route: Route): Promise<void> {
    if (route.request().isNavigationRequest()) {
      for (const port of this.#portsById.values()) port.emit("close");
      this.#portsById = new Map();
    }
    const url = route.request().url().replace(SUBSTITUTE_ORIGIN, APP_ORIGIN);
    const response = await this.#environment.handleRequest(this.options.webPreferences?.partition ?? "", url);
    if (!response) return route.abort();
    const body = Buffer.from(await response.arrayBuffer());
    return route.fulfill({ status: response.status, headers: Object.fromEntries(response.headers), body });
  }

  #createMainPort(portId: number): EventEmitter {
    const port: EventEmitter = Object.assign(new EventEmitter(), {
      postMessage: (data: unknown) => {
        // After a reload, `portId` may belong to a port of the new page.
        if (this.#portsById.get(portId) === port) void this.sendToRenderer({ portId, data });
      },
      start: () => void this.#portsById.set(portId, port),
      close: () => void this.sendToRenderer({ portId, closed: true }),
    } satisfies PartialMembers<Electron.MessagePortMain>);
    return port;
  }

  #handleRendererMessage(frameUrl: string, message: MessageToMain): unknown {
    if (message.method === "port") {
      this.#portsById.get(message.portId)?.emit("message", { data: message.data });
      return undefined;
    }
    const ports = message.portIds.map((portId) => this.#createMainPort(portId));
    const senderFrame = {
      url: frameUrl.replace(SUBSTITUTE_ORIGIN, APP_ORIGIN),
    } satisfies PartialMembers<Electron.WebFrameMain>;
    return this.#environment.dispatchIpc(message.method, message.channel, { senderFrame, ports }, message.args);
  }
}
