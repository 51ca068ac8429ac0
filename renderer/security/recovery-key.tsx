import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useState } from "react";
import { Alert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Card } from "../components/layout.tsx";
import { InfoModal, Modal } from "../components/modal.tsx";
import { QueryBoundary, Spinner } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { PassphraseField, useNewPassphrase } from "./passphrase.tsx";

function useRecoveryKeyStatus() {
  const queryClient = useQueryClient();
  const queryOptions = useEngine().queries.security.getRecoveryKeyStatus.queryOptions();
  return {
    statusQuery: useQuery(queryOptions),
    refreshStatus: () => queryClient.invalidateQueries({ queryKey: queryOptions.queryKey }),
  };
}

interface PendingKeyDialogProps {
  recoveryKey: string;
  replacesExisting: boolean;
  changesPassphrase: boolean;
  /** Receives the engine's messages after the new key has replaced an existing one. */
  onReplace: (messages: string[]) => void;
}

function PendingKeyDialog({ recoveryKey, replacesExisting, changesPassphrase, onReplace }: PendingKeyDialogProps) {
  const { api } = useEngine();
  const { refreshStatus } = useRecoveryKeyStatus();
  const confirmMutation = useMutation({
    async mutationFn() {
      const messages = await api.security.confirmRecoveryKey(recoveryKey);
      await refreshStatus();
      if (replacesExisting) onReplace(messages);
    },
  });
  const dismissMutation = useMutation({
    mutationFn: () => api.security.dismissRecoveryKey(),
    onSettled: refreshStatus,
  });
  return (
    <Modal
      title="Your recovery key"
      confirmLabel="I have written it down"
      mutation={confirmMutation}
      onConfirm={confirmMutation.mutate}
      onClose={dismissMutation.mutate}
    >
      <p>
        This key opens the study if the passphrase is lost. Write it down, and store it away from this machine. It will
        not be shown again.
      </p>
      <code className="recovery-key">{recoveryKey}</code>
      {replacesExisting && <p>The previous recovery key stays valid until you confirm this one.</p>}
      {changesPassphrase && <p>The new passphrase takes effect when you confirm.</p>}
      {replacesExisting && confirmMutation.isPending && <Spinner label="Re-encrypting the study" />}
    </Modal>
  );
}

/** Shows the engine's pending recovery key above any screen, until the user confirms or dismisses it. */
export function RecoveryKeyDialog() {
  const pendingKey = useRecoveryKeyStatus().statusQuery.data?.pendingKey;
  const [messages, setMessages] = useState<string[]>();
  if (pendingKey) return <PendingKeyDialog key={pendingKey.recoveryKey} {...pendingKey} onReplace={setMessages} />;
  if (!messages) return null;
  return (
    <InfoModal title="Recovery key replaced" onClose={() => setMessages(undefined)}>
      <p>{messages.join(" ")}</p>
    </InfoModal>
  );
}

function NewRecoveryKeyDialog({ onClose }: { onClose: () => void }) {
  const { api } = useEngine();
  const { refreshStatus } = useRecoveryKeyStatus();
  const [passphrase, setPassphrase] = useState("");
  const [enteredRecoveryKey, setEnteredRecoveryKey] = useState<string>();
  const needsNewPassphrase = passphrase === enteredRecoveryKey;
  const { getPassphrase, passphraseFields } = useNewPassphrase("New passphrase");
  const createMutation = useMutation({
    async mutationFn() {
      const newPassphrase = needsNewPassphrase ? getPassphrase() : undefined;
      if (!(await api.security.createRecoveryKey({ current: passphrase, newPassphrase }))) {
        setEnteredRecoveryKey(passphrase);
        return;
      }
      onClose();
      await refreshStatus();
    },
  });
  return (
    <Modal
      title="New recovery key"
      confirmLabel="Generate key"
      mutation={createMutation}
      onConfirm={createMutation.mutate}
      onClose={onClose}
    >
      <PassphraseField label="Current passphrase" value={passphrase} onChange={setPassphrase} />
      {needsNewPassphrase && (
        <>
          <Alert severity="info">
            You entered a recovery key, so replacing it also sets a new passphrase. To keep the current passphrase,
            enter it above instead.
          </Alert>
          {passphraseFields}
        </>
      )}
    </Modal>
  );
}

export function RecoveryKeyCard() {
  const { statusQuery } = useRecoveryKeyStatus();
  const [isDialogOpen, setIsDialogOpen] = useState(false);
  return (
    <Card title="Recovery key" actions={<Button onClick={() => setIsDialogOpen(true)}>New recovery key</Button>}>
      <QueryBoundary query={statusQuery}>
        {({ confirmed, unconfirmedCount }) => (
          <>
            {confirmed && (
              <p>
                {confirmed.created
                  ? `Created by ${confirmed.created.userName} on ${confirmed.created.timestamp.slice(0, 10)}.`
                  : "The study has a recovery key."}{" "}
                It stays valid until you confirm a new one.
              </p>
            )}
            {unconfirmedCount > 0 && (
              <Alert severity="warning">
                A recovery key was shown but not confirmed, and it also opens the study. To revoke it, generate and
                confirm a new key.
              </Alert>
            )}
            {unconfirmedCount === 0 && !confirmed && (
              <Alert severity="warning">
                There is no recovery key. If the passphrase is lost, nobody can open this study.
              </Alert>
            )}
          </>
        )}
      </QueryBoundary>
      {isDialogOpen && <NewRecoveryKeyDialog onClose={() => setIsDialogOpen(false)} />}
    </Card>
  );
}
