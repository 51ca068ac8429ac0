import { Files, FolderOpen } from "lucide-react";
import { Button } from "../components/controls.tsx";
import { usePathPicker } from "../components/path-picker.tsx";

interface SourceButtonsProps {
  purpose: "import" | "score";
  isPrimary: boolean;
  onPick: (paths: string[]) => void;
}

/** There are two buttons because a dialog on Windows and Linux selects either files or a directory. */
export function SourceButtons({ purpose, isPrimary, onPick }: SourceButtonsProps) {
  const { pickFiles, pickDirectory } = usePathPicker();
  return (
    <>
      <Button icon={Files} onClick={() => pickFiles(`Choose files to ${purpose}`, onPick)}>
        Choose files
      </Button>
      <Button
        variant={isPrimary ? "primary" : "secondary"}
        icon={FolderOpen}
        onClick={() => pickDirectory(`Choose a folder to ${purpose}`, (directory) => onPick([directory]))}
      >
        Choose a folder
      </Button>
    </>
  );
}
