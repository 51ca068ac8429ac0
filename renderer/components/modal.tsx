import { type ReactNode, useEffect, useId, useRef } from "react";
import { ErrorAlert } from "./alert.tsx";
import { Button, Form } from "./controls.tsx";

export interface ModalProps {
  title: string;
  confirmLabel: string;
  onConfirm: () => void;
  onClose: () => void;
  /** The state of the request that `onConfirm` starts. It cannot be cancelled, so the dialog stays open while it is pending. */
  mutation?: { isPending: boolean; error: Error | null };
  confirmDisabled?: boolean;
  hideCancel?: boolean;
  /** Shown above the buttons with the error of `mutation`, where they stay visible while the dialog scrolls. */
  alerts?: ReactNode;
  children: ReactNode;
}

/** A native modal <dialog>, which traps focus, closes on Escape and restores focus. */
export function Modal({
  title,
  confirmLabel,
  onConfirm,
  onClose,
  mutation,
  confirmDisabled,
  hideCancel,
  alerts,
  children,
}: ModalProps) {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useEffect(() => dialogRef.current?.showModal(), []);
  // The native "close" event fires one frame late. Calling `onClose` from it would close a dialog reopened in that frame.
  const dismissDialog = () => {
    dialogRef.current?.close();
    onClose();
  };
  return (
    <dialog
      ref={dialogRef}
      aria-labelledby={titleId}
      closedby={mutation?.isPending ? "none" : "closerequest"}
      onCancel={dismissDialog}
    >
      <Form className="stack" onSubmit={onConfirm}>
        <h2 id={titleId}>{title}</h2>
        {children}
        <footer className="stack">
          {alerts}
          <ErrorAlert error={mutation?.error} />
          <div className="actions">
            {!hideCancel && (
              <Button disabled={mutation?.isPending} onClick={dismissDialog}>
                Cancel
              </Button>
            )}
            <Button variant="primary" type="submit" disabled={confirmDisabled || mutation?.isPending}>
              {confirmLabel}
            </Button>
          </div>
        </footer>
      </Form>
    </dialog>
  );
}

/** A modal whose only button is Close. */
export function InfoModal(props: Pick<ModalProps, "title" | "onClose" | "children">) {
  return <Modal {...props} confirmLabel="Close" hideCancel onConfirm={props.onClose} />;
}
