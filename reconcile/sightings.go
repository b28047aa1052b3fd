package reconcile

import (
	"context"
	"slices"
	"strconv"

	"github.com/payonce/payonce/internal/store"
)

func (s *source) batchName() string { return s.provider + ":" + s.account + ":" + s.batch }

// rememberSightings stores which operations each batch has shown, and closes
// the reviews of those that an earlier run missed.
func (r *run) rememberSightings(ctx context.Context) error {
	if r.opts.DryRun || len(r.marks)+len(r.judged) == 0 {
		return nil
	}
	shown := make([][]int64, len(r.sources))
	for _, m := range r.marks {
		shown[m.source] = append(shown[m.source], claim(m.id).operation())
	}
	for c, s := range r.judged {
		shown[s.index] = append(shown[s.index], c.operation())
	}
	open, err := r.store.OpenReviewsFor(ctx, ReasonNotInStatement)
	if err != nil {
		return err
	}
	for i, s := range r.sources {
		slices.Sort(shown[i])
		for block := range slices.Chunk(shown[i], chunkRows) {
			if s.batch != "" {
				if err := r.store.AddSightings(ctx, s.batchName(), block); err != nil {
					return err
				}
			}
			for k := 0; k < len(block) && len(open) > 0; k++ {
				id := reviewID(ReasonNotInStatement, strconv.FormatInt(block[k], 10))
				if account, ok := open[id]; ok {
					if err := r.store.CloseReview(ctx, store.Review{ID: id, Account: account}); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}
