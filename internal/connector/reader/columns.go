package reader

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/format"
)

// An endless source has had its chance to show every column after this many rows, or this long from the first.
const (
	patienceRows = 10_000
	patience     = 10 * time.Second
)

// columnWatch warns of declared columns that the input never has, and of input that detected columns do not hold.
type columnWatch struct {
	seen     []bool
	rows     int
	firstRow time.Time
	done     bool
	// warned has when each recent warning was given.
	warned map[string]time.Time
}

func (w *columnWatch) note(seen []bool, rows int, now time.Time) {
	if w.rows == 0 {
		w.firstRow = now
	}
	w.rows = min(w.rows+rows, patienceRows)
	for i, has := range seen {
		w.seen[i] = w.seen[i] || has
	}
}

func (w *columnWatch) review(s *Base, now time.Time, finished bool) {
	if w.done || w.rows == 0 || !finished && (!s.Endless || w.rows < patienceRows && now.Sub(w.firstRow) < patience) {
		return
	}
	w.done = true
	for i, seen := range w.seen {
		if !seen {
			s.hints = append(s.hints, fmt.Sprintf("the column %s of %s has not appeared in the input, so it is NULL: check its spelling", s.Columns[i].Name, s.Name))
		}
	}
}

// report warns of a block's new keys and misfits.
func (w *columnWatch) report(s *Base, b *Block, now time.Time) {
	for _, key := range b.outcome.NewKeys {
		w.warn(s, now, fmt.Sprintf("%s has a new key, %.100s, which is left out: it came after the columns were detected, so declare them", s.Name, format.Visible(key)))
	}
	// Detection has seen all of a finite file, so its misfits are totals and the like, which are rejected by design.
	if !s.Endless && !s.IsStdin() {
		return
	}
	for _, i := range b.outcome.Misfits {
		column := s.Columns[i]
		w.warn(s, now, fmt.Sprintf("the column %s of %s was detected as %s, and rows that do not fit it are rejected: declare the columns",
			format.Visible(column.Name), s.Name, column.Type))
	}
}

// warn gives a warning at most once a minute. Keys may be data, so only some are named in that time.
func (w *columnWatch) warn(s *Base, now time.Time, text string) {
	const most = 20
	maps.DeleteFunc(w.warned, func(_ string, at time.Time) bool { return now.Sub(at) >= time.Minute })
	if _, told := w.warned[text]; told || len(w.warned) == most {
		return
	}
	if w.warned == nil {
		w.warned = map[string]time.Time{}
	}
	w.warned[text] = now
	s.Warn("%s", text)
}

// dueBy returns a time, or the earlier one at which the review is due.
func (w *columnWatch) dueBy(latest time.Time) time.Time {
	if w.done || w.rows == 0 || !slices.Contains(w.seen, false) {
		return latest
	}
	return earliest(latest, w.firstRow.Add(patience))
}
