import { ChevronLeft, ChevronRight, type LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useMemo, useState } from "react";
import { z } from "zod";
import { getValidationError } from "../../main/lib/validation.ts";

export type ButtonVariant = "primary" | "secondary" | "ghost";

type ButtonProps = ComponentProps<"button"> & { variant?: ButtonVariant; icon?: LucideIcon };

export function Button({ variant = "secondary", icon: Icon, children, ...buttonProps }: ButtonProps) {
  return (
    <button type="button" className={`button ${variant}`} {...buttonProps}>
      {Icon && <Icon />}
      {children}
    </button>
  );
}

interface FieldProps {
  label: string;
  hint?: string;
  /** The validation message for the current value. */
  error?: string;
}

export function Field({ label, hint, error, children }: FieldProps & { children: ReactNode }) {
  return (
    <div className="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {error && <small role="alert">{error}</small>}
      {hint && <small>{hint}</small>}
    </div>
  );
}

interface InputFieldProps<Value> extends Omit<ComponentProps<"input">, "onChange" | "value">, FieldProps {
  value: Value;
  onChange: (value: Value) => void;
}

export type TextFieldProps = InputFieldProps<string>;

export function TextField({ label, hint, error, value, onChange, ...inputProps }: TextFieldProps) {
  return (
    <Field label={label} hint={hint} error={error}>
      <input
        autoComplete="off"
        spellCheck={false}
        aria-invalid={Boolean(error)}
        value={value}
        onChange={(event) => onChange(event.target.value)}
        {...inputProps}
      />
    </Field>
  );
}

interface NumberFieldProps extends InputFieldProps<number> {
  /** The engine's schema for the value. It supplies `min`, `max`, `step` and the validation message. */
  schema: z.ZodType;
}

/** Does not call `onChange` while the input is empty. On blur, an empty input shows `value` again. */
export function NumberField({ schema, value, error, onChange, ...fieldProps }: NumberFieldProps) {
  const [draftText, setDraftText] = useState<string>();
  const { minimum, maximum, type } = useMemo(() => z.toJSONSchema(schema), [schema]);
  return (
    <TextField
      type="number"
      min={minimum}
      max={maximum}
      step={type === "integer" ? 1 : "any"}
      error={getValidationError(schema, value) ?? error}
      value={draftText ?? String(value)}
      onChange={(text) => {
        setDraftText(text);
        if (text !== "") onChange(Number(text));
      }}
      onBlur={() => setDraftText(undefined)}
      {...fieldProps}
    />
  );
}

export type SelectOption<Value extends string = string> = [value: Value, label: string];

/** Returns options whose labels are their values. */
export function toSelectOptions(values: string[]): SelectOption[] {
  return values.map((value) => [value, value]);
}

interface SelectProps<Value extends string> {
  label: string;
  hint?: string;
  value: Value;
  options: SelectOption<Value>[];
  onChange: (value: Value) => void;
}

export function Select<Value extends string>({ label, hint, value, options, onChange }: SelectProps<Value>) {
  return (
    <Field label={label} hint={hint}>
      <select value={value} onChange={(event) => onChange(event.target.value as Value)}>
        {options.map(([optionValue, optionLabel]) => (
          <option key={optionValue} value={optionValue}>
            {optionLabel}
          </option>
        ))}
      </select>
    </Field>
  );
}

interface CheckableProps {
  label: string;
  checked: boolean;
  onChange: (checked: boolean) => void;
  /** A description. With one, the control is drawn as a card. */
  children?: ReactNode;
}

function CheckableInput({
  type,
  name,
  label,
  checked,
  onChange,
  children,
}: CheckableProps & { type: "checkbox" | "radio"; name?: string }) {
  return (
    <label className={children ? "option option-card" : "option"}>
      <input type={type} name={name} checked={checked} onChange={(event) => onChange(event.target.checked)} />
      <span>
        {label}
        {children && <small>{children}</small>}
      </span>
    </label>
  );
}

export function Checkbox(props: CheckableProps) {
  return <CheckableInput type="checkbox" {...props} />;
}

export function RadioButton(props: CheckableProps & { name: string }) {
  return <CheckableInput type="radio" {...props} />;
}

interface PaginationProps {
  pageIndex: number;
  hasNextPage: boolean;
  onChange: (pageIndex: number) => void;
}

/** Renders nothing if there is only one page. */
export function Pagination({ pageIndex, hasNextPage, onChange }: PaginationProps) {
  if (pageIndex === 0 && !hasNextPage) return null;
  return (
    <div className="pagination">
      <Button
        variant="ghost"
        icon={ChevronLeft}
        aria-label="Previous page"
        disabled={pageIndex === 0}
        onClick={() => onChange(pageIndex - 1)}
      />
      Page {pageIndex + 1}
      <Button
        variant="ghost"
        icon={ChevronRight}
        aria-label="Next page"
        disabled={!hasNextPage}
        onClick={() => onChange(pageIndex + 1)}
      />
    </div>
  );
}

export function Tabs<Value extends string>({ label, value, options, onChange }: Omit<SelectProps<Value>, "hint">) {
  return (
    <div className="tabs" role="group" aria-label={label}>
      {options.map(([tabValue, tabLabel]) => (
        <button key={tabValue} type="button" aria-pressed={tabValue === value} onClick={() => onChange(tabValue)}>
          {tabLabel}
        </button>
      ))}
    </div>
  );
}

/** A form that calls `onSubmit` and does not navigate. */
export function Form({ onSubmit, ...formProps }: Omit<ComponentProps<"form">, "onSubmit"> & { onSubmit: () => void }) {
  return (
    <form
      {...formProps}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    />
  );
}
