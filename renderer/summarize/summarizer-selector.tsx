import { useId } from "react";
import { formatBytes } from "../../main/lib/format.ts";
import { EXTRACTIVE } from "../../main/summarize/options.ts";
import { useSettings } from "../app/settings.tsx";
import { useStudyStatus } from "../app/study-status.ts";
import { Alert } from "../components/alert.tsx";
import { RadioButton } from "../components/controls.tsx";

const EXTRACTIVE_OPTION = {
  value: EXTRACTIVE,
  label: "Built-in extractive summarizer",
  description: "Selects sentences without a language model. A fast baseline.",
};

export function SummarizerSelector() {
  const { settings, updateSettings, languageModels } = useSettings();
  const { summarizer: lastSummarizer } = useStudyStatus();
  const radioGroupName = useId();
  const options = [
    EXTRACTIVE_OPTION,
    ...languageModels.map(({ path, name, bytes }) => ({
      value: path,
      label: name,
      description: `Language model, ${formatBytes(bytes)}.`,
    })),
  ];
  // The command line can summarize with a model that is not in the library.
  if (lastSummarizer?.isAvailable && !options.some(({ value }) => value === lastSummarizer.choice)) {
    options.push({
      value: lastSummarizer.choice,
      label: lastSummarizer.name,
      description: "The language model that this study last used.",
    });
  }
  return (
    <>
      <fieldset className="option-grid">
        <legend>Summarizer</legend>
        {options.map(({ value, label, description }) => (
          <RadioButton
            key={value}
            name={radioGroupName}
            label={label}
            checked={settings.summarizer === value}
            onChange={() => updateSettings({ summarizer: value })}
          >
            {description}
          </RadioButton>
        ))}
      </fieldset>
      {lastSummarizer?.isLocal && !lastSummarizer.isAvailable && (
        <Alert severity="warning">
          {lastSummarizer.name} wrote this study’s summaries, and is no longer on this machine. Add it again under{" "}
          <a href="#models">Models</a>. Another summarizer would summarize every note again.
        </Alert>
      )}
    </>
  );
}
