package resolve

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// race returns a trial for each candidate, in their order.
func (v Verifier) race(ctx context.Context, s *site, candidates []Candidate) []trial {
	type finish struct {
		rank int
		trial
	}
	trials := make([]trial, len(candidates))
	for i, c := range candidates {
		trials[i].Candidate = c
	}
	race, stop := context.WithCancel(ctx)
	defer stop()
	finishes := make(chan finish, len(candidates))
	started, running := 0, make([]bool, len(candidates))
	startUpTo := func(n int) {
		for ; started < min(n, len(candidates)); started++ {
			rank := started
			running[rank] = true
			go func() { finishes <- finish{rank, v.try(race, s, candidates[rank])} }()
		}
	}
	if startUpTo(1); v.TryAll {
		startUpTo(len(candidates))
	}

	rest := time.After(headStart)
	var grace <-chan time.Time
	for best := len(candidates); slices.Contains(running, true); {
		select {
		case <-rest:
			if race.Err() == nil {
				startUpTo(len(candidates))
			}
		case <-grace:
			stop()
		case f := <-finishes:
			running[f.rank] = false
			if race.Err() != nil && ctx.Err() == nil && f.Outcome != OK {
				continue // stopped by us, so not tried to the end
			}
			if trials[f.rank] = f.trial; f.Outcome == OK {
				best = min(best, f.rank)
			} else if race.Err() == nil {
				startUpTo(len(candidates))
			}
			switch {
			case v.TryAll || best == len(candidates):
			case !slices.Contains(running[:best], true):
				stop()
			case grace == nil:
				grace = time.After(cmp.Or(v.Grace, defaultGrace))
			}
		}
	}
	return trials
}
