import { ArrowRight } from "lucide-react";
import { Button, type ButtonVariant } from "../components/controls.tsx";
import { navigateTo, SCREEN_TITLES, type ScreenId } from "./route.ts";

export function GoToButton({ screen, variant = "primary" }: { screen: ScreenId; variant?: ButtonVariant }) {
  return (
    <Button variant={variant} icon={ArrowRight} onClick={() => navigateTo(screen)}>
      Go to {SCREEN_TITLES[screen]}
    </Button>
  );
}
