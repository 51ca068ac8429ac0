import { useQuery } from "@tanstack/react-query";
import { Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import type { Api } from "../../main/api/router.ts";
import { getInputTitle } from "../../main/classify/inputs.ts";
import { getValidationError } from "../../main/lib/validation.ts";
import { EXTRACTIVE } from "../../main/summarize/options.ts";
import { Aspect, type Prompts, toAspectName } from "../../main/summarize/prompts.ts";
import { useSettings } from "../app/settings.tsx";
import { Button, Field, TextField } from "../components/controls.tsx";
import { Modal } from "../components/modal.tsx";
import { QueryBoundary } from "../components/query-boundary.tsx";
import { type ApiOutput, useEngine } from "../engine/engine.tsx";

function hasAspect(aspects: Aspect[], name: string): boolean {
  return aspects.some((aspect) => aspect.name === name);
}

function CustomAspectForm({ aspects, onAdd }: { aspects: Aspect[]; onAdd: (aspect: Aspect) => void }) {
  const [title, setTitle] = useState("");
  const name = toAspectName(title);
  const error = hasAspect(aspects, name)
    ? "An aspect with this name already exists."
    : getValidationError(Aspect.shape.name, name);
  const addAspect = () => {
    onAdd({ name, instruction: `Sum up what the note says about ${title.trim()}.`, sections: [], cues: [] });
    setTitle("");
  };
  return (
    <div className="custom-aspect">
      <TextField
        label="Custom aspect"
        placeholder="Name"
        error={title.trim() ? error : undefined}
        value={title}
        onChange={setTitle}
      />
      <Button icon={Plus} disabled={Boolean(error)} onClick={addAspect}>
        Add
      </Button>
    </div>
  );
}

function PromptsForm({ current, defaults, optional }: ApiOutput<Api["summaries"]["getPrompts"]>) {
  const { settings, updateSettings } = useSettings();
  const prompts = settings.prompts ?? current;
  const { aspects } = prompts;
  const updatePrompts = (changes: Partial<Prompts>) => updateSettings({ prompts: { ...prompts, ...changes } });
  const addAspect = (aspect: Aspect) => updatePrompts({ aspects: [...aspects, aspect] });
  const [replacement, setReplacement] = useState<"defaults" | "current">();
  const differsFrom = (otherPrompts: Prompts) => JSON.stringify(otherPrompts) !== JSON.stringify(prompts);
  const unusedAspects = [...current.aspects, ...defaults.aspects, ...optional].filter(
    ({ name }, index, candidates) => !hasAspect([...aspects, ...candidates.slice(0, index)], name),
  );
  return (
    <>
      <small>
        Each prompt is the text before the note, the note, the text after it, and one aspect’s instruction. Changing an
        instruction regenerates only that aspect’s summaries.
        {settings.summarizer === EXTRACTIVE &&
          " The built-in summarizer reads no prompt text, so editing it changes no summary."}
      </small>
      <div className="two-columns">
        <TextField
          label="Text before the note"
          value={prompts.leadIn}
          onChange={(leadIn) => updatePrompts({ leadIn })}
        />
        <TextField
          label="Text after the note"
          value={prompts.closing}
          onChange={(closing) => updatePrompts({ closing })}
        />
      </div>
      {aspects.map((aspect, index) => (
        <div key={aspect.name} className="field-with-button">
          <Field
            label={getInputTitle(aspect.name)}
            error={getValidationError(Aspect.shape.instruction, aspect.instruction)}
          >
            <textarea
              rows={3}
              value={aspect.instruction}
              onChange={({ target }) =>
                updatePrompts({ aspects: aspects.with(index, { ...aspect, instruction: target.value }) })
              }
            />
          </Field>
          <Button
            variant="ghost"
            icon={Trash2}
            aria-label={`Remove ${getInputTitle(aspect.name)}`}
            disabled={aspects.length === 1}
            onClick={() => updatePrompts({ aspects: aspects.toSpliced(index, 1) })}
          />
        </div>
      ))}
      <div className="toolbar">
        {unusedAspects.map((aspect) => (
          <Button key={aspect.name} icon={Plus} onClick={() => addAspect(aspect)}>
            {getInputTitle(aspect.name)}
          </Button>
        ))}
        <Button
          variant="ghost"
          aria-disabled={!differsFrom(defaults)}
          onClick={() => differsFrom(defaults) && setReplacement("defaults")}
        >
          Restore defaults
        </Button>
        <Button
          variant="ghost"
          aria-disabled={!differsFrom(current)}
          onClick={() => differsFrom(current) && setReplacement("current")}
        >
          Restore last used
        </Button>
      </div>
      {replacement && (
        <Modal
          title={replacement === "defaults" ? "Restore the default prompts?" : "Restore the last used prompts?"}
          confirmLabel="Restore"
          onConfirm={() => {
            updateSettings({ prompts: replacement === "defaults" ? defaults : undefined });
            setReplacement(undefined);
          }}
          onClose={() => setReplacement(undefined)}
        >
          <p>
            This replaces every prompt and aspect in the editor.{" "}
            {differsFrom(current)
              ? "Edits that you have not summarized with are lost."
              : "Until you summarize again, Restore last used brings them back."}
          </p>
        </Modal>
      )}
      <CustomAspectForm aspects={aspects} onAdd={addAspect} />
    </>
  );
}

export function AspectsEditor() {
  const promptsQuery = useQuery(useEngine().queries.summaries.getPrompts.queryOptions());
  return <QueryBoundary query={promptsQuery}>{(prompts) => <PromptsForm {...prompts} />}</QueryBoundary>;
}
