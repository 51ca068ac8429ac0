import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ArrowUp, File, Folder, type LucideIcon } from "lucide-react";
import { createContext, type ReactNode, useState } from "react";
import type { PickRequest } from "../../electron/bridge.ts";
import { desktop } from "../engine/desktop.ts";
import { useEngine } from "../engine/engine.tsx";
import { useRequiredContext } from "../lib/required-context.ts";
import { TextField } from "./controls.tsx";
import { Modal } from "./modal.tsx";

export type NonEmptyPaths = [string, ...string[]];

export function isNonEmpty(paths: string[]): paths is NonEmptyPaths {
  return paths.length > 0;
}

/** Each function opens a dialog with `title`, and calls `onPick` unless the user cancels. */
interface PathPicker {
  pickFiles: (title: string, onPick: (paths: NonEmptyPaths) => void) => void;
  pickDirectory: (title: string, onPick: (directory: string) => void) => void;
}

interface PendingPick {
  request: PickRequest;
  onPick: (paths: NonEmptyPaths) => void;
}

const PathPickerContext = createContext<PathPicker | null>(null);

export function usePathPicker(): PathPicker {
  return useRequiredContext(PathPickerContext, "PathPickerProvider");
}

interface FileBrowserDialogProps {
  request: PickRequest;
  onSelect: (path: string) => void;
  onClose: () => void;
}

/** Browses the engine's file system. A browser's own dialog hides paths, and may run on another machine. */
function FileBrowserDialog({ request, onSelect, onClose }: FileBrowserDialogProps) {
  const { api, queries } = useEngine();
  const [typedPath, setTypedPath] = useState("");
  const { data: listing } = useQuery({
    ...queries.files.list.queryOptions({ input: typedPath }),
    placeholderData: keepPreviousData,
    staleTime: 0,
  });
  // The initial directory loads asynchronously. It is only a placeholder, so that it cannot mix with what the user types.
  const selectedPath = typedPath || (listing?.directory ?? "");
  const entries = listing?.entries.filter(({ isDirectory }) => isDirectory || request.kind === "files") ?? [];
  const renderEntry = (name: string, path: string, Icon: LucideIcon) => (
    <li key={name}>
      <button type="button" aria-current={path === selectedPath} onClick={() => setTypedPath(path)}>
        <Icon /> {name}
      </button>
    </li>
  );
  return (
    <Modal
      title={request.title}
      confirmLabel="Choose"
      confirmDisabled={!selectedPath}
      onConfirm={() => void api.files.resolveTypedPath(selectedPath).then(onSelect)}
      onClose={onClose}
    >
      <TextField
        label="Path"
        hint="On the machine where Triptych runs."
        placeholder={selectedPath}
        value={typedPath}
        onChange={setTypedPath}
      />
      <ul className="list-box file-browser">
        {listing && listing.parent !== listing.directory && renderEntry("Parent folder", listing.parent, ArrowUp)}
        {entries.map(({ name, path, isDirectory }) => renderEntry(name, path, isDirectory ? Folder : File))}
      </ul>
      {listing && listing.omittedCount > 0 && (
        <small>{listing.omittedCount} more are not listed. Type a name, or choose the whole folder.</small>
      )}
    </Modal>
  );
}

/** Provides the system's file dialog in the desktop app, and `FileBrowserDialog` in a browser. */
export function PathPickerProvider({ children }: { children: ReactNode }) {
  const [pendingPick, setPendingPick] = useState<PendingPick>();
  const openDialog = (request: PickRequest, onPick: PendingPick["onPick"]) => {
    if (desktop.pickPaths) void desktop.pickPaths(request).then((paths) => isNonEmpty(paths) && onPick(paths));
    else setPendingPick({ request, onPick });
  };
  const picker: PathPicker = {
    pickFiles: (title, onPick) => openDialog({ kind: "files", title }, onPick),
    pickDirectory: (title, onPick) => openDialog({ kind: "directory", title }, ([directory]) => onPick(directory)),
  };
  return (
    <PathPickerContext value={picker}>
      {children}
      {pendingPick && (
        <FileBrowserDialog
          request={pendingPick.request}
          onSelect={(path) => {
            setPendingPick(undefined);
            pendingPick.onPick([path]);
          }}
          onClose={() => setPendingPick(undefined)}
        />
      )}
    </PathPickerContext>
  );
}
