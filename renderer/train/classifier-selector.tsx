import { EXTRACTIVE } from "../../main/summarize/options.ts";
import { useSettings } from "../app/settings.tsx";
import { Checkbox } from "../components/controls.tsx";

export function ClassifierSelector() {
  const { settings, updateSettings, encoders, builtInClassifiers } = useSettings();
  const options = [
    ...builtInClassifiers.map(({ name, title, summary }) => ({ value: name, label: title, description: summary })),
    ...encoders.map(({ path, name }) => ({
      value: path,
      label: name,
      description: "An encoder, fine-tuned on the text. Takes hours.",
    })),
  ];
  // The selection keeps the order of `options`, whatever the order of the clicks.
  const toggleClassifier = (toggledValue: string, checked: boolean) =>
    updateSettings({
      classifiers: options
        .map(({ value }) => value)
        .filter((value) => (value === toggledValue ? checked : settings.classifiers.includes(value))),
    });
  return (
    <fieldset className="option-grid">
      <legend>Classifiers</legend>
      {options.map(({ value, label, description }) => (
        <Checkbox
          key={value}
          label={label}
          checked={settings.classifiers.includes(value)}
          onChange={(checked) => toggleClassifier(value, checked)}
        >
          {description}
        </Checkbox>
      ))}
      {settings.summarizer !== EXTRACTIVE && (
        <Checkbox label="Zero-shot" checked={settings.zeroShot} onChange={(zeroShot) => updateSettings({ zeroShot })}>
          Prompts the language model directly, with no training.
        </Checkbox>
      )}
    </fieldset>
  );
}
