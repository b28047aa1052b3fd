package main

import (
	"slices"
	"testing"
)

// The mutants are too slow for every test run, but a pattern that has gone should show at once.
func TestEveryPatternIsStillThere(t *testing.T) {
	t.Parallel()
	for _, m := range slices.Concat(inRules, inChaos, inTests) {
		if _, err := m.overlay("../../..", t.TempDir()); err != nil {
			t.Error(err)
		}
	}
	gone := mutant{edits: []edit{{"go.mod", "no such text", ""}}}
	if _, err := gone.overlay("../../..", t.TempDir()); err == nil {
		t.Error("a pattern that is not there was accepted")
	}
}
