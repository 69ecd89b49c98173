package file

import (
	"strings"
	"testing"
)

func TestRotatedNames(t *testing.T) {
	for log, names := range map[string][2]string{
		"app.log":    {"app.log.1 app.log-20260101.gz app.3.log app-3.log.gz app_2026-01-01.log", "app.log app.log.gz app-2.log app.8080.log app-2.log.1 app2.log.1 app.log.old"},
		"messages":   {"messages.1 messages-20260101.gz", "messages2 messages.gz"},
		"web.log.gz": {"web.log.gz.1 web.log.gz.2.gz web.log.1.gz web.log-20260101.gz", "web.log.gz web-2.log.gz"},
	} {
		for i, want := range []bool{true, false} {
			for name := range strings.FieldsSeq(names[i]) {
				if isRotation(log, name) != want {
					t.Errorf("isRotation(%s, %s) is not %v", log, name, want)
				}
			}
		}
	}
}
