import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { navigateTo } from "../app/route.ts";
import { Alert } from "../components/alert.tsx";
import { Button, TextField } from "../components/controls.tsx";
import { InfoModal, Modal } from "../components/modal.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { Spinner } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { getBaseName, joinPath } from "../lib/paths.ts";
import { PassphraseField, useNewPassphrase } from "../security/passphrase.tsx";

/** Without `directory`, the "open" dialog asks for one. */
export type StudyDialogRequest = { kind: "new" } | { kind: "restore" } | { kind: "open"; directory?: string };

interface StudyDialogCallbacks {
  onSuccess: () => void;
  onCancel: () => void;
}

interface DirectoryFieldProps {
  label: string;
  value: string;
  /** The directory that is used if the field is blank. Without one, the field is required. */
  placeholder?: string;
  onChange: (directory: string) => void;
}

function DirectoryField(props: DirectoryFieldProps) {
  const { pickDirectory } = usePathPicker();
  return (
    <div className="field-with-button">
      <TextField {...props} required={!props.placeholder} />
      <Button onClick={() => pickDirectory(props.label, props.onChange)}>Choose…</Button>
    </div>
  );
}

/** Returns the field for a new study's parent directory, and a function that resolves a name within that directory. */
function useStudyLocation() {
  const { api, queries } = useEngine();
  const defaultDirectory = useQuery(queries.studies.listLocations.queryOptions()).data?.suggested ?? "";
  const [typedDirectory, setTypedDirectory] = useState("");
  return {
    resolveStudyPath: async (name: string) =>
      joinPath(await api.files.resolveTypedPath(typedDirectory.trim() || defaultDirectory), name),
    locationField: (
      <DirectoryField
        label="Location"
        placeholder={defaultDirectory}
        value={typedDirectory}
        onChange={setTypedDirectory}
      />
    ),
  };
}

function RunningJobWarning() {
  const { isBusy } = useEngine();
  return (
    isBusy && <Alert severity="warning">This stops the job that is running in the open study. Progress is saved.</Alert>
  );
}

function NewStudyDialog({ onSuccess, onCancel }: StudyDialogCallbacks) {
  const { api } = useEngine();
  const [name, setName] = useState("");
  const { resolveStudyPath, locationField } = useStudyLocation();
  const { getPassphrase, passphraseFields } = useNewPassphrase("Passphrase");
  const createMutation = useMutation({
    async mutationFn() {
      const passphrase = getPassphrase();
      const directory = await resolveStudyPath(`${name.trim()}.triptych`);
      await api.studies.create({ directory, passphrase, interactive: true });
      navigateTo("import");
      onSuccess();
    },
  });
  return (
    <Modal
      title="New study"
      confirmLabel="Create study"
      mutation={createMutation}
      onConfirm={createMutation.mutate}
      onClose={onCancel}
    >
      <RunningJobWarning />
      <TextField
        label="Name"
        required
        pattern={String.raw`\s*[^\s.\\\/:*?"<>\|][^\\\/:*?"<>\|]*`}
        title={String.raw`A folder name that is not blank, does not start with a period, and has none of \ / : * ? " < > |`}
        value={name}
        onChange={setName}
      />
      {locationField}
      {passphraseFields}
    </Modal>
  );
}

function OpenStudyDialog({
  presetDirectory,
  onSuccess,
  onCancel,
}: StudyDialogCallbacks & { presetDirectory?: string }) {
  const { api } = useEngine();
  const [typedDirectory, setTypedDirectory] = useState(presetDirectory ?? "");
  const [passphrase, setPassphrase] = useState("");
  const openMutation = useMutation({
    async mutationFn() {
      const directory = await api.files.resolveTypedPath(typedDirectory);
      await api.studies.open({ directory, passphrase, interactive: true });
      onSuccess();
    },
  });
  return (
    <Modal
      title={presetDirectory ? `Open ${getBaseName(presetDirectory)}` : "Open a study"}
      confirmLabel="Open"
      mutation={openMutation}
      onConfirm={openMutation.mutate}
      onClose={onCancel}
    >
      <RunningJobWarning />
      {!presetDirectory && <DirectoryField label="Study folder" value={typedDirectory} onChange={setTypedDirectory} />}
      <PassphraseField value={passphrase} onChange={setPassphrase} />
    </Modal>
  );
}

function RestoreBackupDialog({ onSuccess, onCancel }: StudyDialogCallbacks) {
  const { api } = useEngine();
  const [typedBackupPath, setTypedBackupPath] = useState("");
  const { resolveStudyPath, locationField } = useStudyLocation();
  const [passphrase, setPassphrase] = useState("");
  const restoreMutation = useMutation({
    async mutationFn() {
      const backupPath = await api.files.resolveTypedPath(typedBackupPath);
      const directory = await resolveStudyPath(getBaseName(backupPath).replace(" backup ", " restored "));
      const warnings = await api.security.restoreBackup({
        backupDirectory: backupPath,
        studyDirectory: directory,
        passphrase,
      });
      await api.studies.open({ directory, passphrase, interactive: true });
      if (warnings.length === 0) onSuccess();
      return warnings;
    },
  });
  if (restoreMutation.data?.length) {
    return (
      <InfoModal title="Study restored" onClose={onSuccess}>
        <Alert severity="warning">{restoreMutation.data.join(" ")}</Alert>
      </InfoModal>
    );
  }
  return (
    <Modal
      title="Restore a backup"
      confirmLabel="Restore"
      mutation={restoreMutation}
      onConfirm={restoreMutation.mutate}
      onClose={onCancel}
    >
      <RunningJobWarning />
      <DirectoryField label="Backup folder" value={typedBackupPath} onChange={setTypedBackupPath} />
      {locationField}
      <PassphraseField hint="The passphrase at the time of the backup." value={passphrase} onChange={setPassphrase} />
      {restoreMutation.isPending && <Spinner label="Copying and verifying the study" />}
    </Modal>
  );
}

export function StudyDialog({ request, ...callbacks }: StudyDialogCallbacks & { request: StudyDialogRequest }) {
  switch (request.kind) {
    case "new":
      return <NewStudyDialog {...callbacks} />;
    case "open":
      return <OpenStudyDialog presetDirectory={request.directory} {...callbacks} />;
    case "restore":
      return <RestoreBackupDialog {...callbacks} />;
  }
}
