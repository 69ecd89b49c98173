package task

import (
	"fmt"
	"testing"
	"time"
)

func TestTroubleCountsOnlyWhileItIsRecent(t *testing.T) {
	start := time.Unix(1767225600, 0)
	var h history
	var totals Counters
	for second := range 600 {
		now := start.Add(time.Duration(second) * time.Second)
		h = h.note(now, totals)
		if totals.Read++; second == 100 {
			totals.Rejected++
		}
		if recent := h.growth(now, totals); second >= 100 && second <= 400 && recent.Rejected != 1 || second > 420 && recent.Rejected != 0 {
			t.Fatalf("after %d seconds, %+v is recent", second, recent)
		}
	}
	if recent := h.growth(start.Add(time.Hour), totals); recent != (Counters{}) || len(h) > 32 {
		t.Errorf("%+v is recent after a long silence, with %d totals kept", recent, len(h))
	}
	loss := Incident{At: start}
	if !loss.within(start.Add(23*time.Hour), IncidentSpan).Happened() || loss.within(start.Add(25*time.Hour), IncidentSpan).Happened() {
		t.Error("a loss does not count for a day")
	}
}

func TestTheLatestNotesAreKept(t *testing.T) {
	var notes []string
	for i := range 100 {
		notes = addNotes(notes, fmt.Sprint(i), fmt.Sprint(i))
	}
	if len(notes) != maxNotes || notes[0] != "80" || notes[maxNotes-1] != "99" {
		t.Error(notes)
	}
}
