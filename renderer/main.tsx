import "@fontsource-variable/inter/wght.css";
import "./styles/tokens.css";
import "./styles/base.css";
import "./styles/components.css";
import "./styles/layout.css";
import "./styles/screens.css";
import "./styles/print.css";
import { createRoot } from "react-dom/client";
import { App } from "./app/app.tsx";
import { applyTheme } from "./app/theme.ts";
import { EngineProvider } from "./engine/engine.tsx";
import { ModelInstallerProvider } from "./models/model-installer.tsx";

applyTheme();
createRoot(document.getElementById("root")!).render(
  <EngineProvider>
    <ModelInstallerProvider>
      <App />
    </ModelInstallerProvider>
  </EngineProvider>,
);
