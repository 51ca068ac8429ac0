import { useState } from "react";
import { PathPickerProvider } from "../components/path-picker.tsx";
import { useShellEvents } from "../engine/desktop.ts";
import { useEngine } from "../engine/engine.tsx";
import { LockScreen, useActivityHeartbeat } from "../security/lock-screen.tsx";
import { RecoveryKeyDialog } from "../security/recovery-key.tsx";
import { StudyDialog, type StudyDialogRequest } from "../welcome/study-dialog.tsx";
import { WelcomeScreen } from "../welcome/welcome-screen.tsx";
import { navigateTo } from "./route.ts";
import { useRunNotification } from "./run-notification.ts";
import { Workspace } from "./workspace.tsx";

export function App() {
  const { studyDirectory, isLocked } = useEngine();
  const [dialogRequest, setDialogRequest] = useState<StudyDialogRequest>();
  // The paths to import are kept here, because they can be dropped before the study exists.
  const [importPaths, setImportPaths] = useState<string[]>();
  const openStudyDialog = (request: StudyDialogRequest, droppedPaths?: string[]) => {
    setDialogRequest(request);
    setImportPaths(droppedPaths);
  };
  useShellEvents({
    "new-study": () => openStudyDialog({ kind: "new" }),
    "open-study": () => openStudyDialog({ kind: "open" }),
    models: () => navigateTo("models"),
    help: () => navigateTo("help"),
  });
  useActivityHeartbeat();
  useRunNotification();
  if (studyDirectory && isLocked) {
    return <LockScreen studyDirectory={studyDirectory} onStudyClose={() => setImportPaths(undefined)} />;
  }
  return (
    <PathPickerProvider>
      {studyDirectory ? (
        <Workspace key={studyDirectory} importPaths={importPaths} onImportPathsChange={setImportPaths} />
      ) : (
        <WelcomeScreen onOpenDialog={openStudyDialog} />
      )}
      {dialogRequest && (
        <StudyDialog
          request={dialogRequest}
          onSuccess={() => setDialogRequest(undefined)}
          onCancel={() => {
            setDialogRequest(undefined);
            setImportPaths(undefined);
          }}
        />
      )}
      {studyDirectory && !dialogRequest && <RecoveryKeyDialog />}
    </PathPickerProvider>
  );
}
