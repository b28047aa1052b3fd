package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// negating answers each row with its negative, once before has passed the batch.
func negating(s *Store, before func([]*int) error) *batcher[int, int] {
	return newBatcher(s, func(_ context.Context, _ pgx.Tx, _ time.Duration, in []*int) ([]int, error) {
		return column(in, func(n *int) int { return -*n }), before(in)
	})
}

// Jobs are recycled, and batches wait for each other's callers. Neither may be
// upset by a caller who leaves, or by a batch that is split.
func TestEachCallerGetsItsOwnAnswerWhoeverLeaves(t *testing.T) {
	t.Parallel()
	const callers, calls, badEvery = 300, 40, 97
	badRow := &pgconn.PgError{Code: "22000"}
	s, check := &Store{crowd: &crowd{processors: 2}}, func(in []*int) error {
		if len(in) > maxBatch {
			t.Errorf("a batch has %d rows", len(in))
		}
		for _, n := range in {
			if *n%badEvery == 0 {
				return badRow
			}
		}
		return nil
	}
	batchers := [...]*batcher[int, int]{negating(s, check), negating(s, check)}
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for call := range calls {
				ctx, leave := context.WithCancel(t.Context())
				leaves := random.IntN(4) == 0
				if leaves {
					go leave()
				}
				n := caller*calls + call
				got, err := batchers[random.IntN(2)].do(ctx, n)
				leave()
				switch bad := n%badEvery == 0; {
				case leaves && errors.Is(err, context.Canceled), bad && errors.Is(err, badRow), !bad && err == nil && got == -n:
				default:
					t.Errorf("row %d got %d, %v", n, got, err)
				}
			}
		})
	}
	all.Wait()
}

func TestBatchThatHangsHoldsNoOtherBack(t *testing.T) {
	t.Parallel()
	hanging, release := make(chan struct{}), make(chan struct{})
	b := negating(&Store{crowd: &crowd{processors: 1}}, func(in []*int) error {
		if *in[0] == 1 {
			close(hanging)
			<-release
		}
		return nil
	})
	var first sync.WaitGroup
	first.Go(func() { _, _ = b.do(t.Context(), 1) })
	defer first.Wait()
	defer close(release)
	<-hanging
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if got, err := b.do(ctx, 2); got != -2 || err != nil {
		t.Errorf("the second row got %d, %v", got, err)
	}
}
