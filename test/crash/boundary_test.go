//go:build unix

package crash

import (
	"errors"
	"strings"
	"testing"

	"github.com/payonce/payonce/engine"
)

// The child dies at its first boundary, the next child at its second, and so on
// until one lives. This process, which shares no memory with them, recovers.
func TestKillAtEveryBoundary(t *testing.T) {
	t.Parallel()
	eachScenario(t, func(t *testing.T, r *rig, s scenario) {
		var boundaries []string
		for n, killed := 1, true; killed; n++ {
			req := s.request(r, n)
			heard := r.books.RequestCount()
			victim := r.start(job{Scenario: s.name, Requests: []request{req}, KillAt: n})
			said := victim.line()
			if killed = victim.wait(); killed {
				boundaries = append(boundaries, said)
				// Recovery skips locked rows, so wait for PostgreSQL to roll back what the victim left open.
				must(t, failure(r.pool.Exec(t.Context(), "BEGIN; LOCK TABLE "+r.Schema+".work IN SHARE MODE; COMMIT")))
			} else if said != string(answerDone) && said != string(answerPending) {
				t.Fatalf("left alone, the operation answered %s", said)
			}
			t.Logf("%s: %s", req.Order, said)

			if req.Webhook.Body == nil {
				r.retryIfUnrecorded(s, req, heard)
			} else if killed { // a provider delivers again until it is acknowledged
				r.recover()
				must(t, s.do(t.Context(), r.eng.Engine, req))
			}
			r.finish(s, req)
			r.wantOutcome(s, req.Order)

			if err := s.do(t.Context(), r.eng.Engine, req); err != nil {
				t.Errorf("a late retry got %v", err)
			}
			r.wantOutcome(s, req.Order)
			if t.Failed() {
				return
			}
		}
		// The tracer must have seen something, or this test proves nothing.
		all := strings.Join(boundaries, "\n")
		if strings.Count(all, "after SQL") < s.sends+1 || strings.Count(all, "after the provider's") < s.sends {
			t.Errorf("too few boundaries for %d provider calls:\n%s", s.sends, all)
		}
	})
}

// retryIfUnrecorded leaves a recorded request to recovery alone. One that was not
// recorded must not have reached the provider, and is made again.
func (r *rig) retryIfUnrecorded(s scenario, req request, heardBefore int) {
	r.t.Helper()
	_, err := r.eng.GetByKey(r.t.Context(), "", req.Key)
	if !errors.Is(err, engine.ErrNotFound) {
		must(r.t, err)
		return
	}
	if sent := r.books.Requests()[heardBefore:]; len(sent) > 0 {
		r.t.Errorf("the provider heard of what was not recorded: %+v", sent)
	}
	r.wantAccepted(s.do(r.t.Context(), r.eng.Engine, req))
}
