// Package spelling finds the name that was probably meant.
package spelling

import "strings"

// Nearest returns the known name that given most resembles, or "" if it resembles none.
func Nearest(given string, known []string) (best string) {
	given = strings.ToLower(given)
	least := len(given)/2 + 1
	for _, name := range known {
		lower := strings.ToLower(name)
		distance := editDistance(given, lower)
		if len(given) >= 3 && (strings.HasPrefix(lower, given) || strings.Contains(given, lower)) {
			distance = min(distance, 1) // "ttl", "playerId"
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}

// editDistance is Levenshtein's, over bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
