import type { UseQueryResult } from "@tanstack/react-query";
import { LoaderCircle } from "lucide-react";
import type { ReactNode } from "react";
import { Alert } from "./alert.tsx";
import { Button } from "./controls.tsx";

interface QueryBoundaryProps<Data> {
  query: UseQueryResult<Data>;
  loadingLabel?: string;
  children: (data: Data) => ReactNode;
}

/** Renders a spinner while `query` is pending, its error with a Retry button if it fails, and otherwise `children(data)`. */
export function QueryBoundary<Data>({ query, loadingLabel = "Loading", children }: QueryBoundaryProps<Data>) {
  if (query.isError) {
    return (
      <Alert severity="error" action={<Button onClick={() => void query.refetch()}>Retry</Button>}>
        {query.error.message}
      </Alert>
    );
  }
  return query.isSuccess ? children(query.data) : <Spinner label={loadingLabel} />;
}

export function Spinner({ label }: { label: string }) {
  return (
    <output className="loading">
      <LoaderCircle className="spin" /> {label}…
    </output>
  );
}
