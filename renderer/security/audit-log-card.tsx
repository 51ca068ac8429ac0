import { useMutation } from "@tanstack/react-query";
import { ShieldCheck } from "lucide-react";
import { useState } from "react";
import { Alert, ErrorAlert } from "../components/alert.tsx";
import { Button, Form, TextField } from "../components/controls.tsx";
import { CsvExportButton } from "../components/csv-export-button.tsx";
import { Card } from "../components/layout.tsx";
import { useEngine } from "../engine/engine.tsx";

export function AuditLogCard() {
  const { api } = useEngine();
  const [fingerprint, setFingerprint] = useState("");
  const verifyMutation = useMutation({ mutationFn: () => api.security.verifyAuditLog(fingerprint) });
  const verification = verifyMutation.data;
  return (
    <Card title="Audit log" actions={<CsvExportButton table="audit">Export log</CsvExportButton>}>
      <p>
        Records every job, export and note view, with its time, user and outcome. Verifying the log detects tampering,
        and gives a fingerprint that you can store elsewhere and verify against later.
      </p>
      <Form className="field-with-button" onSubmit={verifyMutation.mutate}>
        <TextField label="Previous fingerprint (optional)" value={fingerprint} onChange={setFingerprint} />
        <Button type="submit" icon={ShieldCheck} disabled={verifyMutation.isPending}>
          Verify log
        </Button>
      </Form>
      <ErrorAlert error={verifyMutation.error} />
      <div role="status">
        {verification && (
          <Alert severity={verification.isIntact ? "success" : "error"}>{verification.messages.join(" ")}</Alert>
        )}
      </div>
    </Card>
  );
}
