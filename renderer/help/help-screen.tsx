import { useMutation } from "@tanstack/react-query";
import { Gauge, Stethoscope } from "lucide-react";
import { SCREEN_TITLES } from "../app/route.ts";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button } from "../components/controls.tsx";
import { Screen } from "../components/layout.tsx";
import { usePathPicker } from "../components/path-picker.tsx";
import { Spinner } from "../components/query-boundary.tsx";
import { useEngine } from "../engine/engine.tsx";
import { Manual } from "./manual.tsx";

const SEVERITY_BY_CHECK_STATE = { ok: "success", warning: "warning", failed: "error" } as const;

export function HelpScreen() {
  const { api } = useEngine();
  const { pickDirectory } = usePathPicker();
  const doctorMutation = useMutation({
    mutationFn: (options: { directory?: string; speed?: boolean }) => api.doctor(options),
  });
  const { mutate: runDoctor, isPending, variables, data: diagnosis } = doctorMutation;
  const actions = (
    <>
      <Button
        disabled={isPending}
        onClick={() => pickDirectory("Choose a folder for the support file", (directory) => runDoctor({ directory }))}
      >
        Save support file
      </Button>
      <Button icon={Gauge} disabled={isPending} onClick={() => runDoctor({ speed: true })}>
        Run speed test
      </Button>
      <Button icon={Stethoscope} disabled={isPending} onClick={() => runDoctor({})}>
        Run system check
      </Button>
    </>
  );
  const spinnerLabel = variables?.speed
    ? "Measuring the speed of each language model, which takes a few minutes on a GPU"
    : "Checking the disk, the GPU and each model";
  return (
    <Screen title={SCREEN_TITLES.help} subtitle="The manual, and diagnostics for this machine." actions={actions}>
      {isPending && <Spinner label={spinnerLabel} />}
      <ErrorAlert error={doctorMutation.error} />
      {diagnosis?.bundlePath && (
        <Alert severity="success">Saved as {diagnosis.bundlePath}. It contains no patient data.</Alert>
      )}
      {diagnosis?.findings.map(({ subject, state, text }) => (
        <Alert key={subject} severity={SEVERITY_BY_CHECK_STATE[state]}>
          <strong>{subject}.</strong> {text}
        </Alert>
      ))}
      <Manual />
    </Screen>
  );
}
