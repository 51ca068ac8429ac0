import { app, Menu, type MenuItemConstructorOptions } from "electron";
import type { ShellEvent } from "./bridge.ts";

const SEPARATOR = { type: "separator" } as const;

export function buildApplicationMenu(sendEvent: (event: ShellEvent) => void): Menu {
  const createItem = (label: string, event: ShellEvent, accelerator?: string): MenuItemConstructorOptions => ({
    label,
    accelerator,
    click: () => sendEvent(event),
  });
  const viewItems: MenuItemConstructorOptions[] = [
    { role: "zoomIn" },
    { role: "zoomOut" },
    { role: "resetZoom" },
    SEPARATOR,
    { role: "togglefullscreen" },
  ];
  if (!app.isPackaged) viewItems.push({ role: "reload" }, { role: "toggleDevTools" });
  return Menu.buildFromTemplate([
    {
      label: "&File",
      submenu: [
        createItem("New Study…", "new-study", "CmdOrCtrl+N"),
        createItem("Open Study…", "open-study", "CmdOrCtrl+O"),
        createItem("Close Study", "close-study", "CmdOrCtrl+W"),
        SEPARATOR,
        createItem("Import…", "import", "CmdOrCtrl+I"),
        createItem("Model Library", "models"),
        SEPARATOR,
        { role: "quit" },
      ],
    },
    { role: "editMenu" },
    { label: "&View", submenu: viewItems },
    { label: "&Help", submenu: [createItem("Manual", "help", "F1"), { role: "about" }] },
  ]);
}
