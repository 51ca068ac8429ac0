import { useMutation, useQuery } from "@tanstack/react-query";
import {
  ArchiveRestore,
  ArrowLeft,
  Boxes,
  CircleHelp,
  FlaskConical,
  FolderOpen,
  FolderPlus,
  Lock,
  type LucideIcon,
} from "lucide-react";
import { DISCLAIMER, Logo, ThemeToggle } from "../app/brand.tsx";
import { clearRoute, navigateTo, useRoute } from "../app/route.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { DropTarget } from "../components/drop-target.tsx";
import type { NonEmptyPaths } from "../components/path-picker.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { HelpScreen } from "../help/help-screen.tsx";
import { getStudyName } from "../lib/paths.ts";
import { ModelsScreen } from "../models/models-screen.tsx";
import type { StudyDialogRequest } from "./study-dialog.tsx";

interface ActionTileProps {
  icon: LucideIcon;
  title: string;
  disabled: boolean;
  onClick: () => void;
  children: string;
}

function ActionTile({ icon: Icon, title, children, ...buttonProps }: ActionTileProps) {
  return (
    <button type="button" className="tile" {...buttonProps}>
      <Icon />
      <strong>{title}</strong>
      <small>{children}</small>
    </button>
  );
}

function RecentStudies({ directories, onSelect }: { directories: string[]; onSelect: (directory: string) => void }) {
  if (directories.length === 0) return <p className="muted">None yet. Studies that you create or open appear here.</p>;
  return (
    <ul className="list-box">
      {directories.map((directory) => (
        <li key={directory}>
          <button type="button" onClick={() => onSelect(directory)}>
            <Lock /> <strong>{getStudyName(directory)}</strong> <small>{directory}</small>
          </button>
        </li>
      ))}
    </ul>
  );
}

interface WelcomeScreenProps {
  /** `importPaths` are previewed for import once the study is open. */
  onOpenDialog: (request: StudyDialogRequest, importPaths?: string[]) => void;
}

export function WelcomeScreen({ onOpenDialog }: WelcomeScreenProps) {
  const { api, queries, hasRestarted } = useEngine();
  const locationsQuery = useQuery(queries.studies.listLocations.queryOptions());
  const sampleMutation = useMutation({ mutationFn: () => api.studies.openSample({}) });
  const route = useRoute();
  // These two screens also work without a study.
  if (route === "models" || route === "help") {
    return (
      <main className="standalone">
        <Button variant="ghost" icon={ArrowLeft} onClick={clearRoute}>
          Back
        </Button>
        {route === "help" ? <HelpScreen /> : <ModelsScreen />}
      </main>
    );
  }
  const handleDrop = (paths: NonEmptyPaths) => {
    if (paths[0].endsWith(".triptych")) onOpenDialog({ kind: "open", directory: paths[0] });
    else onOpenDialog({ kind: "new" }, paths);
  };
  const { isPending } = sampleMutation;
  return (
    <main className="centered">
      <header className="welcome-header">
        <Logo />
        <div>
          <h1>Triptych</h1>
          <p>Summarizes each discharge note three ways, and measures how well that predicts readmission.</p>
        </div>
      </header>
      {hasRestarted && (
        <Alert severity="warning">
          The engine crashed and was restarted. Progress is saved. Open your study to resume.
        </Alert>
      )}
      <div className="tiles">
        <ActionTile
          icon={FolderPlus}
          title="New study"
          disabled={isPending}
          onClick={() => onOpenDialog({ kind: "new" })}
        >
          Import your own notes. They stay on this machine, encrypted.
        </ActionTile>
        <ActionTile
          icon={FolderOpen}
          title="Open a study"
          disabled={isPending}
          onClick={() => onOpenDialog({ kind: "open" })}
        >
          Open an existing study folder with its passphrase.
        </ActionTile>
        <ActionTile
          icon={FlaskConical}
          title="Try the sample study"
          disabled={isPending}
          onClick={() => sampleMutation.mutate()}
        >
          Synthetic notes, no model needed. A report within a minute.
        </ActionTile>
      </div>
      <ErrorAlert error={sampleMutation.error} />
      <section className="stack">
        <h2>Recent studies</h2>
        <QueryBoundary query={locationsQuery}>
          {({ recent }) => (
            <RecentStudies directories={recent} onSelect={(directory) => onOpenDialog({ kind: "open", directory })} />
          )}
        </QueryBoundary>
      </section>
      <div className="caption-row">
        <small>{DISCLAIMER}</small>
        <Button variant="ghost" icon={Boxes} onClick={() => navigateTo("models")}>
          Models
        </Button>
        <Button variant="ghost" icon={ArchiveRestore} onClick={() => onOpenDialog({ kind: "restore" })}>
          Restore
        </Button>
        <Button variant="ghost" icon={CircleHelp} onClick={() => navigateTo("help")}>
          Help
        </Button>
        <ThemeToggle />
      </div>
      <DropTarget label="Drop notes to create a study, or a study to open it" onDrop={handleDrop} />
    </main>
  );
}
