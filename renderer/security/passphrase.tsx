import { useMutation, useQueryClient } from "@tanstack/react-query";
import { useState } from "react";
import { findPassphraseWeakness, MIN_PASSPHRASE_LENGTH } from "../../main/lib/passphrase-strength.ts";
import { TextField, type TextFieldProps } from "../components/controls.tsx";
import { Modal } from "../components/modal.tsx";
import { Spinner } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";

export const PASSPHRASE_MISMATCH_MESSAGE = "The passphrases do not match.";

const LEGACY_RECOVERY_KEY_MESSAGE =
  "The passphrase was not changed, because that would invalidate a recovery key from an earlier version of Triptych. " +
  "Enter that key as the current passphrase, or generate a new recovery key first.";

export function PassphraseField({
  label = "Passphrase",
  hint = "You can also enter the recovery key.",
  ...fieldProps
}: Omit<TextFieldProps, "label"> & { label?: string }) {
  return <TextField label={label} hint={hint} type="password" required {...fieldProps} />;
}

/** Returns the fields for a new passphrase and its confirmation. `getPassphrase` throws if the two do not match, or are weak. */
export function useNewPassphrase(label: string) {
  const [passphrase, setPassphrase] = useState("");
  const [confirmation, setConfirmation] = useState("");
  const getPassphrase = () => {
    if (confirmation !== passphrase) throw new Error(PASSPHRASE_MISMATCH_MESSAGE);
    const weakness = findPassphraseWeakness(passphrase);
    if (weakness) throw new Error(weakness);
    return passphrase;
  };
  const passphraseFields = (
    <>
      <PassphraseField
        label={label}
        hint={`At least ${MIN_PASSPHRASE_LENGTH} characters. It encrypts the study, and nobody can reset it for you.`}
        minLength={MIN_PASSPHRASE_LENGTH}
        value={passphrase}
        onChange={setPassphrase}
      />
      <PassphraseField label="Confirm passphrase" hint="" value={confirmation} onChange={setConfirmation} />
    </>
  );
  return { getPassphrase, passphraseFields };
}

interface ChangePassphraseDialogProps {
  onSuccess: (messages: string[]) => void;
  onClose: () => void;
}

export function ChangePassphraseDialog({ onSuccess, onClose }: ChangePassphraseDialogProps) {
  const { api } = useEngine();
  const queryClient = useQueryClient();
  const [currentPassphrase, setCurrentPassphrase] = useState("");
  const { getPassphrase, passphraseFields } = useNewPassphrase("New passphrase");
  const changeMutation = useMutation({
    async mutationFn() {
      const messages = await api.security.changePassphrase({ current: currentPassphrase, passphrase: getPassphrase() });
      if (!messages) throw new Error(LEGACY_RECOVERY_KEY_MESSAGE);
      onSuccess(messages);
      onClose();
    },
    onSettled: () => void queryClient.invalidateQueries(),
  });
  return (
    <Modal
      title="Change passphrase"
      confirmLabel="Change"
      mutation={changeMutation}
      onConfirm={changeMutation.mutate}
      onClose={onClose}
    >
      <p>The whole study is re-encrypted with a new key, so that the old passphrase can no longer open it.</p>
      <PassphraseField label="Current passphrase" value={currentPassphrase} onChange={setCurrentPassphrase} />
      {passphraseFields}
      {changeMutation.isPending && <Spinner label="Re-encrypting the study" />}
    </Modal>
  );
}
