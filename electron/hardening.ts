// All the settings that keep the window offline and unprivileged, except the fuses, which are in build/electron-builder.yml.
import { app, type IpcMainEvent, type IpcMainInvokeEvent, protocol, session, type WebPreferences } from "electron";
import { readPageFiles } from "../main/api/hosts/built-page.ts";
import { getContentType, getPageHeaders } from "../main/api/hosts/page.ts";

export const APP_URL = "app://triptych/";

/** Without the "persist:" prefix the session is in memory, so the window writes no cache or storage to disk. */
const SESSION_PARTITION = "triptych";

export const WEB_PREFERENCES: WebPreferences = {
  partition: SESSION_PARTITION,
  sandbox: true,
  contextIsolation: true,
  nodeIntegration: false,
  webviewTag: false,
  spellcheck: false,
  devTools: !app.isPackaged,
};

/** Returns whether the IPC message was sent by the app's own page. */
export function isFromApp({ senderFrame }: IpcMainEvent | IpcMainInvokeEvent): boolean {
  return senderFrame?.url.startsWith(APP_URL) ?? false;
}

/** Must be called before the app is ready. */
export function hardenApp(): void {
  app.enableSandbox();
  // The page uses a custom scheme, because a file:// page could read other files.
  protocol.registerSchemesAsPrivileged([{ scheme: "app", privileges: { standard: true, secure: true } }]);
  // Chromium's internal requests bypass webRequest, so DNS resolution and proxy discovery are disabled too.
  app.commandLine.appendSwitch("host-resolver-rules", "MAP * ^NOTFOUND");
  app.commandLine.appendSwitch("no-proxy-server");
  app.on("session-created", (newSession) => {
    // A disabled spell checker still downloads its dictionaries, unless the list of languages is empty.
    newSession.setSpellCheckerEnabled(false);
    newSession.setSpellCheckerLanguages([]);
    newSession.setPermissionRequestHandler((_contents, _permission, respond) => respond(false));
    newSession.setPermissionCheckHandler(() => false);
    newSession.on("will-download", (event) => event.preventDefault());
    newSession.webRequest.onBeforeRequest(({ url }, respond) => {
      respond({ cancel: !url.startsWith(APP_URL) && !url.startsWith("devtools://") });
    });
  });
  app.on("web-contents-created", (_event, contents) => {
    contents.on("will-navigate", (event) => event.preventDefault());
    contents.on("will-attach-webview", (event) => event.preventDefault());
    contents.setWindowOpenHandler(() => ({ action: "deny" }));
  });
}

/** Serves the files in `directory` at APP_URL. Must be called after the app is ready. */
export function serveRenderer(directory: string): void {
  app.configureHostResolver({ secureDnsMode: "off" });
  const files = readPageFiles(directory);
  session.fromPartition(SESSION_PARTITION).protocol.handle("app", ({ url }) => {
    const fileName = new URL(url).pathname.slice(1) || "index.html";
    return new Response(files.get(fileName), {
      status: files.has(fileName) ? 200 : 404,
      headers: { ...getPageHeaders(), "Content-Type": getContentType(fileName) },
    });
  });
}
