package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSharedTimeoutIsNeverLateAndAtMostAHundredthEarly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared, timers := &timeouts{parent: t.Context(), after: 10 * time.Second}, map[context.Context]bool{}
		for range 1000 {
			ctx := shared.start()
			timers[ctx] = true
			if deadline, _ := ctx.Deadline(); time.Until(deadline) > 10*time.Second || time.Until(deadline) < 9900*time.Millisecond {
				t.Fatalf("a timeout of 10 s ends in %s", time.Until(deadline))
			}
			time.Sleep(time.Millisecond)
		}
		if len(timers) > 10 {
			t.Errorf("a second's calls took %d timers", len(timers))
		}
	})
}
