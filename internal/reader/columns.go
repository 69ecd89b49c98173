package reader

import "time"

// An endless source has had its chance to show every column after this many rows, or this long from the first.
const (
	patienceRows = 10_000
	patience     = 10 * time.Second
)

// columnWatch warns of declared columns that the input never has.
type columnWatch struct {
	seen     []bool
	rows     int
	firstRow time.Time
	done     bool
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

func (w *columnWatch) review(s *shared, now time.Time, finished bool) {
	if w.done || w.rows == 0 || !finished && (!s.endless || w.rows < patienceRows && now.Sub(w.firstRow) < patience) {
		return
	}
	w.done = true
	for i, seen := range w.seen {
		if !seen {
			s.warn("the column %s of %s has not appeared in the input, so it is NULL: check its spelling", s.columns[i].Name, s.name)
		}
	}
}
