package latency

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func read(t *testing.T, text string) (*Matrix, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rtt.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestEveryFormGivesTheSameMatrix(t *testing.T) {
	const plain = "node,a,b,c\na,0,10,\nb,21,0,\nc,,7,0\n"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(plain)); err != nil || w.Close() != nil {
		t.Fatal("cannot gzip", err)
	}
	for name, text := range map[string]string{
		"plain":          plain,
		"gzip":           zipped.String(),
		"windows":        "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"old mac":        strings.ReplaceAll(plain, "\n", "\r"),
		"utf-16":         "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"semicolons":     strings.ReplaceAll(plain, ",", ";"),
		"tabs":           strings.ReplaceAll(plain, ",", "\t"),
		"padded":         strings.ReplaceAll(plain, ",", " , "),
		"trailing comma": strings.ReplaceAll(plain, "\n", ",\n"),
		"shuffled":       ",a,b,c\n\nc,NA,7,0\n,,,\nb,21,inf,n/a\na,-,10,\n",
	} {
		m, err := read(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		ab, _ := m.RTT("a", "b")
		bc, _ := m.RTT("b", "c")
		self, selfTalks := m.RTT("b", "b")
		_, holeTalks := m.RTT("c", "a")
		_, strangerTalks := m.RTT("a", "z")
		if !slices.Equal(m.Names(), []string{"a", "b", "c"}) || ab != 15500*time.Microsecond || bc != 7*time.Millisecond ||
			self != 0 || !selfTalks || holeTalks || strangerTalks {
			t.Errorf("%s: got %+v", name, m)
		}
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "rtt.csv:1:1: the file is empty",
		"Latencies\n":                   "rtt.csv:1:1: the first row names no nodes",
		"node,a\n,ms\n":                 "rtt.csv:2:1: this row has no name",
		"node,a,a\n":                    `rtt.csv:1:8: a second column for "a"`,
		"node,,a\n":                     "rtt.csv:1:6: a column has no name",
		"node,a,b\na,0\n":               `rtt.csv:2:1: the matrix is ragged: row "a" has 1 round trips for 2 nodes`,
		"node,a,b\na,0,1,2\n":           "rtt.csv:2:1: the matrix is ragged",
		"node,a,b\na,0,1\n":             `column "b" has no row`,
		"node,a,b\na,0,1\nc,1,0\n":      `rtt.csv:3:1: row "c" has no column`,
		"node,a,b\na,0,1\na,0,1\n":      `rtt.csv:3:1: a second row for "a"`,
		"node,a,b\na,0,-1\nb,1,0\n":     "rtt.csv:2:5: a to b: -1 ms is not a possible round trip",
		"node;a;b\na;0;1,234\nb;1;0\n":  `rtt.csv:2:5: a to b: "1,234" is not a number`,
		"node,a,b\na,0,1\"\nb,1,0\n":    "rtt.csv:2:6: bare \"",
		"\x1f\x8b\x08 is cut short now": "damaged gzip file",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("node,a,b\na,0,1.5\nb,,0\n")
	f.Add(";a\r\na;NA;\n")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parse([]byte(text))
		if err != nil {
			return
		}
		for _, a := range m.Names() {
			for _, b := range m.Names() {
				there, _ := m.RTT(a, b)
				if back, _ := m.RTT(b, a); there < 0 || there != back {
					t.Errorf("%s to %s is %v, and back %v", a, b, there, back)
				}
			}
		}
	})
}
