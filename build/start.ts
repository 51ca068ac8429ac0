// `npm start`: builds the Electron shell and opens the window. The engine runs on this Node binary.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

// Importing electron without its binary would start a download.
if (existsSync("node_modules/electron/path.txt")) {
  const env = { ...process.env, TRIPTYCH_NODE: process.execPath };
  const { status } = spawnSync(process.execPath, ["node_modules/electron-vite/bin/electron-vite.js", "preview"], {
    env,
    stdio: "inherit",
  });
  process.exitCode = status ?? 1;
} else {
  console.error(
    "Electron's binary is missing. Install it with `npx install-electron`, or use a browser with `npm run -s triptych -- serve`.",
  );
  process.exitCode = 1;
}
