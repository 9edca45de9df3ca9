package bind

import "strings"

// Nearest returns the known word that a mistyped one most likely stands for, or "".
func Nearest(word string, known []string) string {
	const longestWord = 64
	if len(word) > longestWord {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", len(word)/3+2
	for _, candidate := range known {
		if d := distance(word, candidate); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	for _, candidate := range known {
		if best == "" && len(word) > 2 && (strings.Contains(candidate, word) || strings.HasPrefix(word, candidate)) {
			best = candidate
		}
	}
	return best
}

// distance counts the letters to add, remove or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
