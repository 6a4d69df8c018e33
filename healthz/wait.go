package healthz

import (
	"cmp"
	"context"
	"errors"

	"github.com/clusterreach/clusterreach/internal/poll"
	"github.com/clusterreach/clusterreach/probe"
)

// Wait checks until the report's [Report.Status] is healthy for the given
// components, or for all, or until ctx ends. Only a bad URL ends it early.
//
// At ctx's end the report is the last whole one, and the error says which
// components and checks were failing. It wraps ctx's error, and Check's.
func (c Checker) Wait(ctx context.Context, components ...Component) (Report, error) {
	return poll.Until(ctx, cmp.Or(c.Interval, leasePoll), func() (Report, bool, error) {
		report, err := c.Check(ctx)
		if err == nil && report.Status(components...) == Healthy && (!c.Strict || len(report.lacking(components)) == 0) {
			return report, true, nil
		}
		if c.Progress != nil && ctx.Err() == nil {
			c.Progress(report)
		}
		return report, probe.CauseOf(err) == probe.BadURL, errors.Join(err, report.shortfall(components))
	})
}
