import { FolderInput } from "lucide-react";
import { useEffectEvent, useLayoutEffect, useState } from "react";
import { desktop } from "../engine/desktop.ts";
import { Alert } from "./alert.tsx";
import { Button } from "./controls.tsx";
import { isNonEmpty, type NonEmptyPaths } from "./path-picker.tsx";

/** While it is mounted, the whole window accepts dropped files and directories. */
export function DropTarget({ label, onDrop }: { label: string; onDrop: (paths: NonEmptyPaths) => void }) {
  const [state, setState] = useState<"idle" | "dragging" | "pathUnavailable">("idle");
  const handleDragEvent = useEffectEvent((event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    // By default, the browser would navigate to the dropped file.
    event.preventDefault();
    const { getPathForFile } = desktop;
    if (!getPathForFile) {
      setState("pathUnavailable");
    } else if (event.type === "drop") {
      const paths = Array.from(event.dataTransfer.files, (file) => getPathForFile(file)).filter(Boolean);
      setState(paths.length > 0 ? "idle" : "pathUnavailable");
      if (isNonEmpty(paths)) onDrop(paths);
    } else {
      const hasLeftWindow = event.type === "dragleave" && !event.relatedTarget;
      setState(hasLeftWindow ? "idle" : "dragging");
    }
  });
  useLayoutEffect(() => {
    const controller = new AbortController();
    // Chromium rejects a drop unless the last "dragenter" or "dragover" before it was cancelled.
    for (const type of ["dragenter", "dragover", "dragleave", "drop"] as const) {
      window.addEventListener(type, (event) => handleDragEvent(event), { signal: controller.signal });
    }
    return () => controller.abort();
  }, []);

  if (state === "idle") return null;
  if (state === "dragging") {
    return (
      <div className="drop-overlay">
        <FolderInput /> {label}
      </div>
    );
  }
  return (
    <div className="toast">
      <Alert severity="error" action={<Button onClick={() => setState("idle")}>Close</Button>}>
        The dropped file’s path is not available. Browsers hide it, and email attachments have none. Use a Choose button
        instead.
      </Alert>
    </div>
  );
}
