import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { FrozenModelName } from "../../main/deployment/registry/options.ts";
import { formatCount } from "../../main/lib/format.ts";
import { findPassphraseWeakness, MIN_PASSPHRASE_LENGTH } from "../../main/lib/passphrase-strength.ts";
import { getValidationError } from "../../main/lib/validation.ts";
import { Alert } from "../components/alert.tsx";
import { Select, TextField, type TextFieldProps, toSelectOptions } from "../components/controls.tsx";
import { Collapsible } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { ReportBlocks } from "../components/report-blocks.tsx";
import { useEngine } from "../engine/engine.tsx";
import { getBaseName, joinPath } from "../lib/paths.ts";
import { PASSPHRASE_MISMATCH_MESSAGE } from "../security/passphrase.tsx";
import { EarlierExportCheckbox } from "./earlier-export-dialog.tsx";
import { JobDialog } from "./job-dialog.tsx";

interface ModelDialogProps {
  modelName: string;
  onClose: () => void;
}

function isValidModelName(name: string): boolean {
  return FrozenModelName.safeParse(name).success;
}

function ModelNameField(props: TextFieldProps) {
  return <TextField {...props} error={props.value ? getValidationError(FrozenModelName, props.value) : undefined} />;
}

export function FreezeModelDialog({ onClose }: { onClose: () => void }) {
  const candidates = useQuery(useEngine().queries.deployment.listFreezableModels.queryOptions()).data ?? [];
  const [name, setName] = useState("");
  const [candidateTitle, setCandidateTitle] = useState("");
  const { model, input } = candidates.find(({ title }) => title === candidateTitle) ?? {};
  return (
    <JobDialog
      title="Freeze a model"
      confirmLabel="Freeze"
      confirmDisabled={!isValidModelName(name)}
      onConfirm={(startJob) => startJob({ kind: "freeze", name, model, input })}
      onClose={onClose}
    >
      <p>The frozen model becomes the active model for scoring. Later imports and training do not change it.</p>
      <ModelNameField
        label="Name"
        hint="Printed on every list, and included when you send the model."
        value={name}
        onChange={setName}
      />
      <Select
        label="Model"
        value={candidateTitle}
        options={[["", "Each site’s selected model"], ...toSelectOptions(candidates.map(({ title }) => title))]}
        onChange={setCandidateTitle}
      />
    </JobDialog>
  );
}

export function DeleteModelDialog({ modelName, onClose }: ModelDialogProps) {
  return (
    <JobDialog
      title={`Delete ${modelName}?`}
      confirmLabel="Delete"
      onConfirm={(startJob) => startJob({ kind: "discard", name: modelName })}
      onClose={onClose}
    >
      <p>Its lists are kept, but it can no longer score notes or be monitored. This cannot be undone.</p>
    </JobDialog>
  );
}

export function SendModelDialog({ modelName, onClose }: ModelDialogProps) {
  const previewQuery = useQuery(useEngine().queries.deployment.previewExport.queryOptions({ input: modelName }));
  const { pickDirectory } = usePathPicker();
  const [passphrase, setPassphrase] = useState("");
  const [confirmation, setConfirmation] = useState("");
  const [earlierNotShared, setEarlierNotShared] = useState(false);
  const weakness = findPassphraseWeakness(passphrase);
  return (
    <JobDialog
      title={`Send ${modelName} to another site`}
      confirmLabel="Save the file…"
      decision={<EarlierExportCheckbox checked={earlierNotShared} onChange={setEarlierNotShared} />}
      confirmDisabled={!previewQuery.isSuccess || weakness !== undefined || confirmation !== passphrase}
      onConfirm={(startJob) =>
        pickDirectory("Choose a folder for the model file", (directory) =>
          startJob({
            kind: "send",
            name: modelName,
            passphrase,
            earlierNotShared,
            out: joinPath(directory, `${modelName}.triptych-model`),
          }),
        )
      }
      onClose={onClose}
    >
      <QueryBoundary query={previewQuery}>
        {({ contents, warnings, vocabulary, card }) => (
          <>
            <p>One encrypted file contains the model, its model card, prompts and cohort rules. {contents}</p>
            {warnings.map((warning) => (
              <Alert key={warning} severity="warning">
                {warning}
              </Alert>
            ))}
            <Collapsible title={`Review the vocabulary (${formatCount(vocabulary.length, "word")})`}>
              <p className="scroll-pane vocabulary" role="group" aria-label="Vocabulary" tabIndex={0}>
                {vocabulary.join(", ")}
              </p>
              <small>It may include the name of a clinician or a ward.</small>
            </Collapsible>
            <Collapsible title="Review the model card">
              <ReportBlocks blocks={card.sections.flatMap(({ blocks }) => blocks)} />
            </Collapsible>
          </>
        )}
      </QueryBoundary>
      <TextField
        label="File passphrase"
        type="password"
        hint={`At least ${MIN_PASSPHRASE_LENGTH} characters, and not the study’s passphrase. Share it separately from the file.`}
        error={confirmation === "" ? undefined : weakness}
        value={passphrase}
        onChange={setPassphrase}
      />
      <TextField
        label="Confirm passphrase"
        type="password"
        error={passphrase.startsWith(confirmation) ? undefined : PASSPHRASE_MISMATCH_MESSAGE}
        value={confirmation}
        onChange={setConfirmation}
      />
    </JobDialog>
  );
}

export function ReceiveModelDialog({ path, onClose }: { path: string; onClose: () => void }) {
  const [passphrase, setPassphrase] = useState("");
  const [name, setName] = useState("");
  return (
    <JobDialog
      title={`Receive ${getBaseName(path)}`}
      confirmLabel="Receive"
      confirmDisabled={passphrase === "" || (name !== "" && !isValidModelName(name))}
      onConfirm={(startJob) => startJob({ kind: "receive", path, passphrase, name: name || undefined })}
      onClose={onClose}
    >
      <TextField
        label="File passphrase"
        type="password"
        hint="The passphrase that the sender chose."
        value={passphrase}
        onChange={setPassphrase}
      />
      <ModelNameField label="New name" hint="Leave blank to keep the model’s name." value={name} onChange={setName} />
    </JobDialog>
  );
}

export function SaveRecalibratedDialog({ modelName, onClose }: ModelDialogProps) {
  const [newName, setNewName] = useState(`${modelName} recalibrated`);
  return (
    <JobDialog
      title="Save the recalibrated model"
      confirmLabel="Save"
      confirmDisabled={!isValidModelName(newName)}
      onConfirm={(startJob) => startJob({ kind: "validate", name: modelName, keep: newName })}
      onClose={onClose}
    >
      <p>
        This saves a new version whose risks are calibrated to your stays. {modelName} is not changed, and you choose
        which one is active.
      </p>
      <ModelNameField label="Name" value={newName} onChange={setNewName} />
    </JobDialog>
  );
}
