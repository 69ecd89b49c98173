package task

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/protocol"
)

func TestTroubleCountsOnlyWhileItIsRecent(t *testing.T) {
	start := time.Unix(1767225600, 0)
	var h History
	var totals protocol.Counters
	for second := range 600 {
		now := start.Add(time.Duration(second) * time.Second)
		h = h.Note(now, totals)
		if totals.Read++; second == 100 {
			totals.Rejected++
		}
		if recent := h.Growth(now, totals); second >= 100 && second <= 400 && recent.Rejected != 1 || second > 420 && recent.Rejected != 0 {
			t.Fatalf("after %d seconds, %+v is recent", second, recent)
		}
	}
	if recent := h.Growth(start.Add(time.Hour), totals); recent != (protocol.Counters{}) || len(h) > 32 {
		t.Errorf("%+v is recent after a long silence, with %d totals kept", recent, len(h))
	}
	loss := protocol.Incident{At: start}
	if !loss.Within(start.Add(23*time.Hour), IncidentSpan).Happened() || loss.Within(start.Add(25*time.Hour), IncidentSpan).Happened() {
		t.Error("a loss does not count for a day")
	}
}

func TestTheLatestNotesAreKept(t *testing.T) {
	var notes []string
	for i := range 100 {
		notes = protocol.AddNotes(notes, fmt.Sprint(i), fmt.Sprint(i))
	}
	if len(notes) != protocol.MaxNotes || notes[0] != "80" || notes[protocol.MaxNotes-1] != "99" {
		t.Error(notes)
	}
}
