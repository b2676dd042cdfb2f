export const THEMES = ["system", "light", "dark"];

export const theme = () => document.documentElement.dataset.theme ?? "system";

export function setTheme(chosen?: string) {
  if (chosen) document.documentElement.dataset.theme = chosen;
  try {
    if (chosen) localStorage.setItem("abhed-theme", chosen);
    document.documentElement.dataset.theme = localStorage.getItem("abhed-theme") ?? "system";
  } catch {
    // Storage is blocked, so the choice lasts as long as the page.
  }
}
