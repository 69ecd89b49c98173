package socket

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// frame passes text through a framer in pieces of a size.
func frame(name, framing, text string, size int) (messages []string, err error) {
	f := framer{feed: &feed{Format: format.Read(spec.Options{"format": name}.Reader()), framing: framing}}
	var held []byte
	for final := false; !final && err == nil; {
		n := min(size, len(text))
		held, text, final = append(held, text[:n]...), text[n:], n == 0
		var got [][]byte
		var used int
		got, used, err = f.split(held, final)
		for _, m := range got {
			messages = append(messages, string(m))
		}
		held = slices.Delete(held, 0, used)
	}
	return messages, err
}

func TestFramingDoesNotDependOnPackets(t *testing.T) {
	for _, c := range []struct{ format, framing, text, want, fault string }{
		{"syslog", "", "6 <1>a\nb<2>c\n2026 was a year\n4 <3>d", "<1>a\nb|<2>c|2026 was a year|<3>d", ""},
		{"syslog", "newline_delimited", "4 <1>a\n", "4 <1>a", ""},
		{"syslog", "", "4 <1>a9 <2>b", "<1>a", "inside a frame"},
		{"json", "octet_counting", "2 {}\n3 { }", "{}|{ }", ""},
		{"json", "octet_counting", "2 {}{\"no\":\"count\"}", "{}", "its length"},
		{"lines", "", "1 <a\n\nb", "1 <a|b", ""},
	} {
		for size := 1; size <= len(c.text); size++ {
			messages, err := frame(c.format, c.framing, c.text, size)
			if got := strings.Join(messages, "|"); got != c.want || (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) {
				t.Fatalf("%q in pieces of %d: %q, %v", c.text, size, got, err)
			}
		}
	}
}

func TestALaterHeaderGoesWithTheRowsAfterIt(t *testing.T) {
	messages, err := frame("csv", "", "a,b\n1,2\nb,a\n3,4\n", 4)
	if err != nil || messages[len(messages)-1] != "a,b\nb,a\n3,4\n" {
		t.Errorf("%q, %v", messages, err)
	}
}

func TestLongFrameIsCutOnce(t *testing.T) {
	long := "<" + strings.Repeat("x", 2*format.MaxRecord)
	for _, text := range []string{long + "\n<next\n", fmt.Sprint(len(long), " ", long, "<next\n")} {
		messages, err := frame("syslog", "", text, 1<<20)
		if err != nil || len(messages) != 2 || len(messages[0]) <= format.MaxRecord || len(messages[0]) >= len(long) || messages[1] != "<next" {
			t.Errorf("%d messages, %v", len(messages), err)
		}
	}
}
