package apply

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Range is the event time that an ad-hoc query reads, as typed. The zero value leaves that to its sources.
type Range struct {
	Since string `json:"since,omitempty"`
	Until string `json:"until,omitempty"`
}

// setRange has the compiler give each source a range, which ends now unless it says otherwise.
func (c *compiler) setRange(r Range) (err error) {
	if r == (Range{}) {
		return nil
	}
	if r.Since != "" {
		if c.since, err = reader.ParseTime(r.Since, c.now); err != nil {
			return fmt.Errorf("since: %w", err)
		}
	}
	if c.until = c.now; r.Until != "" {
		if c.until, err = reader.ParseTime(r.Until, c.now); err != nil {
			return fmt.Errorf("until: %w", err)
		}
	}
	if !c.since.Before(c.until) {
		return fmt.Errorf("the range is empty: since is %s, and until is %s", c.since.Format(time.RFC3339), c.until.Format(time.RFC3339))
	}
	return nil
}

// inRange narrows a source to the range, if there is one. A finite source with no time is a table, and is read whole.
func (c *compiler) inRange(source spec.Source) (spec.Source, error) {
	if c.until.IsZero() || !source.Endless && source.Watermark == nil {
		return source, nil
	}
	source.Since, source.Until, source.Options = c.since, c.until, maps.Clone(source.Options)
	source.Options["start"] = "earliest"
	return connectors.CheckSource(source, reader.Defaults{})
}

// checkRange refuses a range that would narrow nothing.
func (c *compiler) checkRange(q *plan.Query) error {
	if c.until.IsZero() || q.Ranged() {
		return nil
	}
	return errors.New("the query cannot be read by time, as none of its sources has a time column: declare one with WATERMARK FOR")
}

// fixStarts turns each start that is a time into the query's own. A query that runs already keeps the ones that it began with.
func (c *compiler) fixStarts(q *plan.Query, old *deploy.Query) {
	q.Begin(func(source spec.Source) time.Time {
		if old != nil {
			if i := slices.IndexFunc(old.Definition.Sources, func(s spec.Source) bool { return strings.EqualFold(s.Name, source.Name) }); i >= 0 && source.Watermark != nil {
				return old.Definition.Sources[i].Since
			}
		}
		if since, err := reader.ParseTime(source.Options["start"], c.now); err == nil {
			return since
		}
		return source.Since
	})
}
