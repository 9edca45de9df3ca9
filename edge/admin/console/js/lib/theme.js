// The theme follows the system until the operator picks one.

const THEMES = ["auto", "light", "dark"];
const STORAGE_KEY = "limpet-theme";
const { dataset } = document.documentElement;

export const currentTheme = () => dataset.theme ?? "auto";

export function restoreTheme() {
  try {
    dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "auto";
  } catch {
    // The browser may forbid storage.
  }
}

export function nextTheme() {
  dataset.theme = THEMES[(THEMES.indexOf(currentTheme()) + 1) % THEMES.length];
  try {
    localStorage.setItem(STORAGE_KEY, currentTheme());
  } catch {
    // The choice then lasts until the page is closed.
  }
}
