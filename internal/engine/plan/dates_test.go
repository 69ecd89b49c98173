package plan_test

import "testing"

func TestADetectedDateDoesNotHideALaterTimeOfDay(t *testing.T) {
	w := world{}
	days := w.add("days", "day TIMESTAMP", -1)
	days.source.Detected, days.source.Dates = true, []string{"day"}
	days.nodes["a"] = []row{{epoch}, {epoch + second}}
	sameLines(t, "days", results(t, w, "SELECT day || '/' AS name FROM days").lines, []string{"2026-01-01/", "2026-01-01 00:00:01/"})
}

func TestADeclaredDateIsAWholeDay(t *testing.T) {
	w := world{}
	w.add("times", "day TIMESTAMP", -1).nodes["a"] = []row{{epoch - second}, {epoch}, {epoch + second}}
	const script = `CREATE SOURCE days (day DATE) WITH (connector = 'file', path = 'times');
		SELECT day || '/' || count(*) AS name FROM days GROUP BY day ORDER BY day`
	sameLines(t, "days", results(t, w, script).lines, []string{"2025-12-31/1", "2026-01-01/2"})
}
