import { useQuery } from "@tanstack/react-query";
import { Archive, Lock } from "lucide-react";
import { useState } from "react";
import { formatCount } from "../../main/lib/format.ts";
import { JobResultAlert, useHasActiveJob, useStartJob } from "../app/jobs.tsx";
import { SCREEN_TITLES } from "../app/route.ts";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Card, Screen } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { useEngine } from "../engine/engine.tsx";
import { AuditLogCard } from "./audit-log-card.tsx";
import { ChangePassphraseDialog } from "./passphrase.tsx";
import { RecoveryKeyCard } from "./recovery-key.tsx";

export function SecurityScreen() {
  const { api, queries } = useEngine();
  const timeoutMinutes = useQuery(queries.security.getIdleTimeoutMinutes.queryOptions()).data;
  const hasActiveJob = useHasActiveJob("security");
  const startJob = useStartJob();
  const { pickDirectory } = usePathPicker();
  const [isPassphraseDialogOpen, setIsPassphraseDialogOpen] = useState(false);
  const [passphraseMessages, setPassphraseMessages] = useState<string[]>();
  const startBackup = (directory: string) => {
    setPassphraseMessages(undefined);
    startJob.mutate({ kind: "backup", out: directory });
  };
  return (
    <Screen
      title={SCREEN_TITLES.security}
      subtitle={
        timeoutMinutes
          ? `The study locks after ${formatCount(timeoutMinutes, "minute")} of inactivity. Jobs keep running.`
          : ""
      }
      actions={
        <Button icon={Lock} onClick={() => void api.security.lock()}>
          Lock now
        </Button>
      }
    >
      <JobResultAlert screen="security" startError={startJob.error} />
      {passphraseMessages && <Alert severity="success">{passphraseMessages.join(" ")}</Alert>}
      <Card
        title="Backup"
        actions={
          <Button
            icon={Archive}
            disabled={hasActiveJob}
            onClick={() => pickDirectory("Choose a folder for the backup", startBackup)}
          >
            Back up…
          </Button>
        }
      >
        <p>Creates a verified, encrypted copy of the whole study. To restore one, use Restore on the welcome screen.</p>
      </Card>
      <Card
        title="Passphrase"
        actions={<Button onClick={() => setIsPassphraseDialogOpen(true)}>Change passphrase</Button>}
      >
        <p>
          Only the passphrase or the recovery key opens this study. Change the passphrase to revoke someone’s access.
        </p>
      </Card>
      <RecoveryKeyCard />
      <AuditLogCard />
      {isPassphraseDialogOpen && (
        <ChangePassphraseDialog onSuccess={setPassphraseMessages} onClose={() => setIsPassphraseDialogOpen(false)} />
      )}
    </Screen>
  );
}
