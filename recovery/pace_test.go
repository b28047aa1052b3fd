package recovery

import (
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/payonce/payonce/internal/pace"
)

// simulation is an endless backlog, on a clock of its own.
type simulation struct {
	now     time.Time
	traffic pace.Traffic
	pace    *queuePace
}

func simulate(perSecond float64) *simulation {
	s := new(simulation)
	s.pace = newPacer(func() pace.Traffic { return s.traffic }, perSecond, zerolog.Nop()).share()
	s.now = time.Now()
	s.pace.now = func() time.Time { return s.now }
	return s
}

// run makes each call that the pacer allows for d, and returns how many it made.
func (s *simulation) run(d time.Duration, call func()) (calls int) {
	for end := s.now.Add(d); s.now.Before(end); s.now = s.now.Add(heldPoll) {
		n, _ := s.pace.allow(maxClaim)
		s.pace.spend(n)
		for range n {
			call()
		}
		calls += n
	}
	return calls
}

func (s *simulation) answer() { s.traffic.Answered++ }

func (s *simulation) expect(t *testing.T, what string, d time.Duration, call func(), least, most int) {
	t.Helper()
	if calls := s.run(d, call); calls < least || calls > most {
		t.Fatalf("%s: %d calls in %s, want %d to %d", what, calls, d, least, most)
	}
}

const unlimited = maxClaim * int(time.Second/heldPoll)

func TestPaceIsUnlimitedUnlessSet(t *testing.T) {
	t.Parallel()
	s := simulate(0)
	s.expect(t, "no rate", time.Second, s.answer, unlimited, unlimited)
	s = simulate(0.5)
	s.expect(t, "a rate", time.Minute, s.answer, 30, 32)
}

func TestPaceSitsOutARetryAfterAndThenRecovers(t *testing.T) {
	t.Parallel()
	s := simulate(0)
	s.traffic.Throttled, s.traffic.QuietUntil = 1, s.now.Add(30*time.Second)
	s.expect(t, "asked to wait", 30*time.Second, s.answer, 0, 0)
	s.expect(t, "just after", time.Second, s.answer, 1, 2*slowest)
	s.run(forgetAfter, s.answer)
	s.expect(t, "later", time.Second, s.answer, unlimited, unlimited)
}

func TestPaceProbesAnOutageUntilOneAnswer(t *testing.T) {
	t.Parallel()
	s := simulate(0)
	s.traffic.Failed = outageAfter
	s.expect(t, "down", 10*time.Second, func() { s.traffic.Failed++ }, 9*probeRate, 11*probeRate)
	s.answer()
	s.expect(t, "up", time.Second, s.answer, unlimited, unlimited)
}

// The checkouts are another process's, so the pacer sees only its own 429s.
func TestPaceLeavesARateLimitToCheckouts(t *testing.T) {
	t.Parallel()
	const limit, checkoutsPerTick, ticks = 200.0, 1, 6000
	s, tokens, refused, resumed := simulate(0), limit, 0, 0
	take := func() bool {
		ok := tokens >= 1
		if ok {
			tokens--
		}
		return ok
	}
	for range ticks {
		tokens = min(tokens+limit*heldPoll.Seconds(), limit)
		s.run(heldPoll, func() {
			if take() {
				s.answer()
				resumed++
			} else {
				s.traffic.Throttled++
			}
		})
		if !take() {
			refused++
		}
	}
	spare := int(limit*heldPoll.Seconds()-checkoutsPerTick) * ticks
	if refused > ticks/50 || resumed < spare/2 {
		t.Fatalf("%d of %d checkouts were refused, and the backlog used %d of %d spare calls", refused, ticks, resumed, spare)
	}
}
