// Package spelling finds what a person probably meant to type.
package spelling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxSuggestions = 3
	maxListed      = 16
)

// Advice names the known words nearest to an unknown one. If none is near it lists them, as "the KINDS are ...".
func Advice(word string, known []string, kinds string) string {
	switch near := nearest(word, known); {
	case len(near) > 0:
		return fmt.Sprintf(`did you mean "%s"?`, strings.Join(near, `" or "`))
	case len(known) == 0:
		return "there are no " + kinds
	case len(known) > maxListed:
		return fmt.Sprintf("the %s are %s and %d more", kinds, strings.Join(known[:maxListed], ", "), len(known)-maxListed)
	}
	return fmt.Sprintf("the %s are %s", kinds, strings.Join(known, ", "))
}

// nearest returns the known words that are a few slips away, or that hold or are held by this one, nearest first.
func nearest(word string, known []string) []string {
	fold := func(s string) string { return strings.ToLower(strings.TrimSpace(strings.ReplaceAll(s, "_", " "))) }
	typed := fold(word)
	distances := map[string]int{}
	for _, candidate := range known {
		folded := fold(candidate)
		distance := editDistance([]rune(typed), []rune(folded))
		part := min(len(typed), len(folded)) >= 3 && (strings.Contains(folded, typed) || strings.Contains(typed, folded))
		if part || distance <= max(1, (len(typed)+1)/3) {
			distances[candidate] = distance
		}
	}
	near := slices.SortedFunc(maps.Keys(distances), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return near[:min(len(near), maxSuggestions)]
}

// editDistance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func editDistance(a, b []rune) int {
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		before, last, row = last, row, before
		row[0] = i + 1
		for j := range b {
			replace := last[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, last[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
