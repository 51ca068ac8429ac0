import { useState } from "react";
import type { LabelSource } from "../../main/cohort/assemble.ts";
import { parseCodeRanges } from "../../main/cohort/icd-code-ranges.ts";
import { formatRulesSummary } from "../../main/cohort/rules-summary.ts";
import { AgeInYears, CohortRules } from "../../main/cohort/rules.ts";
import { getValidationError, SETTING_LABELS } from "../../main/lib/validation.ts";
import { Checkbox, NumberField, Select, TextField } from "../components/controls.tsx";
import { Card, Collapsible } from "../components/layout.tsx";

const RULE_SCHEMAS = CohortRules.shape;
const DEFAULT_AGES = { min: 18, max: 65 };

/** Returns null, which accepts any diagnosis, if `text` has no codes. */
function parseDiagnoses(text: string): string[] | null {
  const ranges = parseCodeRanges(text);
  return ranges.length > 0 ? ranges : null;
}

interface DiagnosesFieldProps {
  value: CohortRules["diagnoses"];
  onChange: (diagnoses: CohortRules["diagnoses"]) => void;
}

/** Shows the text as typed while it has the focus, and `value` otherwise. */
function DiagnosesField({ value, onChange }: DiagnosesFieldProps) {
  const [draftText, setDraftText] = useState<string>();
  return (
    <TextField
      label="Diagnoses"
      hint="ICD code prefixes or ranges, such as F20-F39. Leave blank for any."
      error={getValidationError(RULE_SCHEMAS.diagnoses, value)}
      value={draftText ?? value?.join(", ") ?? ""}
      onChange={(text) => {
        setDraftText(text);
        onChange(parseDiagnoses(text));
      }}
      onBlur={() => setDraftText(undefined)}
    />
  );
}

interface RulesFormProps {
  rules: CohortRules;
  /** That of the last build, if there is one. */
  labelSource: LabelSource | undefined;
  isExpanded: boolean;
  onChange: (rules: CohortRules) => void;
}

export function RulesForm({ rules, labelSource, isExpanded, onChange }: RulesFormProps) {
  const updateRules = (changes: Partial<CohortRules>) => onChange({ ...rules, ...changes });
  const { ages, diagnoses, dataEnd } = rules;
  const displayedAges = ages ?? DEFAULT_AGES;
  // An invalid minimum age is reported at its own field.
  const ageRangeError = getValidationError(AgeInYears, displayedAges.min)
    ? undefined
    : getValidationError(RULE_SCHEMAS.ages, ages);
  const hasEndDate = dataEnd !== "auto" && dataEnd !== "none";
  return (
    <Card title="Rules">
      <p className="muted">{formatRulesSummary(rules, labelSource).join(" · ")}</p>
      <Collapsible title="Edit the rules" open={isExpanded}>
        <div className="fields">
          <Select
            label="Readmission rule"
            value={rules.rule}
            options={[
              ["standard", "Standard"],
              ["cms-like", "CMS-like"],
            ]}
            onChange={(rule) => updateRules({ rule })}
          />
          <Select
            label="Outcome"
            value={rules.outcome}
            options={[
              ["any", "All-cause"],
              ["unplanned", "Unplanned only"],
              ["psychiatric", "Psychiatric only"],
            ]}
            onChange={(outcome) => updateRules({ outcome })}
          />
          <Select
            label="Split"
            value={rules.split}
            options={[
              ["patient", "By patient, at random"],
              ["time", "By time"],
            ]}
            onChange={(split) => updateRules({ split })}
          />
          <NumberField
            label={SETTING_LABELS.window}
            hint="Days after discharge."
            schema={RULE_SCHEMAS.window}
            value={rules.window}
            onChange={(window) => updateRules({ window })}
          />
          <NumberField
            label="Minimum age"
            schema={AgeInYears}
            disabled={!ages}
            value={displayedAges.min}
            onChange={(min) => updateRules({ ages: { ...displayedAges, min } })}
          />
          <NumberField
            label="Maximum age"
            schema={AgeInYears}
            error={ageRangeError}
            disabled={!ages}
            value={displayedAges.max}
            onChange={(max) => updateRules({ ages: { ...displayedAges, max } })}
          />
          <DiagnosesField value={diagnoses} onChange={(ranges) => updateRules({ diagnoses: ranges })} />
          <NumberField
            label={SETTING_LABELS.noteCutoff}
            hint="Days after discharge within which a note must be filed."
            schema={RULE_SCHEMAS.noteCutoff}
            value={rules.noteCutoff}
            onChange={(noteCutoff) => updateRules({ noteCutoff })}
          />
          <Select
            label="End of data"
            value={hasEndDate ? "date" : dataEnd}
            options={[
              ["auto", "Latest date in the data"],
              ["date", "A specific date"],
              ["none", "None (date-shifted data)"],
            ]}
            onChange={(mode) =>
              updateRules({ dataEnd: mode === "date" ? new Date().toISOString().slice(0, 10) : mode })
            }
          />
          {hasEndDate && (
            <TextField
              label={SETTING_LABELS.dataEnd}
              type="date"
              error={getValidationError(RULE_SCHEMAS.dataEnd, dataEnd)}
              value={dataEnd}
              onChange={(date) => updateRules({ dataEnd: date })}
            />
          )}
        </div>
        <div className="inline">
          <Checkbox
            label="Any age"
            checked={!ages}
            onChange={(allowsAnyAge) => updateRules({ ages: allowsAnyAge ? null : DEFAULT_AGES })}
          />
          <Checkbox
            label="Principal diagnosis only"
            checked={rules.principal}
            onChange={(principal) => updateRules({ principal })}
          />
          <Checkbox
            label="Count deaths as the outcome"
            checked={rules.countDeaths}
            onChange={(countDeaths) => updateRules({ countDeaths })}
          />
          <Checkbox label="Pool the sites" checked={rules.pooled} onChange={(pooled) => updateRules({ pooled })} />
        </div>
      </Collapsible>
    </Card>
  );
}
