package spec

import (
	"slices"
	"strings"
)

// maxListed is how many choices a message spells out.
const maxListed = 24

// Hint returns the end of a message about an unknown word: the likely spelling, or else the choices.
func Hint(word string, choices []string) string {
	if closest, ok := Closest(word, choices); ok {
		return "; did you mean " + closest + "?"
	}
	choices = slices.Compact(slices.Sorted(slices.Values(choices)))
	if len(choices) == 0 || len(choices) > maxListed {
		return ""
	}
	return "; the choices are " + strings.Join(choices, ", ")
}

// Closest returns the choice that word is most likely a misspelling of.
func Closest(word string, choices []string) (string, bool) {
	typed := []rune(strings.ToLower(word))
	best, least := "", len(typed)/3+2
	for _, choice := range choices {
		meant := []rune(strings.ToLower(choice))
		if max(len(typed)-len(meant), len(meant)-len(typed)) >= least {
			continue
		}
		if d := editDistance(typed, meant); d < least && d < max(len(typed), len(meant)) {
			best, least = choice, d
		}
	}
	return best, best != ""
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := 1
			if a[i-1] == b[j-1] {
				change = 0
			}
			row[j] = min(old[j]+1, row[j-1]+1, old[j-1]+change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
