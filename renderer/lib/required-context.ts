import { type Context, use } from "react";

/** Returns the value of `context`. Throws if the component is not inside the provider named `providerName`. */
export function useRequiredContext<Value>(context: Context<Value | null>, providerName: string): Value {
  const value = use(context);
  if (value === null) throw new Error(`This component must be rendered inside <${providerName}>.`);
  return value;
}
