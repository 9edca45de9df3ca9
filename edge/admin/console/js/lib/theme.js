// The theme follows the system until the operator picks one.

import { keep, recall } from "./storage.js";

const THEMES = ["auto", "light", "dark"];
const STORAGE_KEY = "limpet-theme";
const { dataset } = document.documentElement;

export const currentTheme = () => dataset.theme ?? "auto";

export function restoreTheme() {
	dataset.theme = recall(STORAGE_KEY) || "auto";
}

export function nextTheme() {
	dataset.theme = THEMES[(THEMES.indexOf(currentTheme()) + 1) % THEMES.length];
	keep(STORAGE_KEY, currentTheme());
}
