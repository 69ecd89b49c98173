package format

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/spec"
)

// The lines of stack traces that are neither indented nor blank.
const (
	javaTrace   = `Caused by: |([\w$]+\.)+[\w$]*(Exception|Error|Throwable)(:|$)`
	pythonTrace = `Traceback \(most recent call last\):|During handling of the above exception|The above exception was the direct cause`
	goTrace     = `goroutine \d+ .*\]:$|created by |\[signal |exit status \d+$|(panic|[\w./%-]+\.[\w.*()\[\]-]+)\(.*\)$`
)

// multiline says which lines belong to the event above them.
type multiline struct {
	// pattern matches the lines that start an event, or if trace is set, those that go on with one.
	pattern *regexp.Regexp
	trace   bool
}

func (f *Format) readMultiline(r *spec.OptionReader) {
	f.patience = r.Duration("multiline_timeout", time.Second)
	text, given := r.Lookup("multiline")
	if !given || strings.EqualFold(text, "false") {
		return
	}
	traces := map[string]string{"java": javaTrace, "python": pythonTrace, "go": goTrace, "true": javaTrace + "|" + pythonTrace + "|" + goTrace}
	trace, known := traces[strings.ToLower(text)]
	switch pattern, err := regexp.Compile(text); {
	case f.name != "" && f.name != "lines" && f.name != "syslog" && !f.container():
		r.Fail("multiline", "multiline is for the formats lines, syslog, cri and docker")
	case known:
		f.multiline = &multiline{pattern: regexp.MustCompile(`^(\s|$|` + trace + `)`), trace: true}
	case !strings.Contains(text, "^"):
		r.Fail("multiline", fmt.Sprintf(`unknown multiline '%s': give true, 'java', 'python', 'go', or a pattern for an event's first line, such as '^\d{4}-'`, text))
	case err != nil:
		r.Fail("multiline", "multiline: "+err.Error())
	default:
		f.multiline = &multiline{pattern: pattern}
	}
}

// Multiline reports whether the option multiline is set.
func (f *Format) Multiline() bool { return f.multiline != nil }

func (f *Format) container() bool { return f.name == "cri" || f.name == "docker" }

// Joins reports whether a line may wait for those after it, and then how long the last of a quiet input should.
func (f *Format) Joins() (time.Duration, bool) {
	return f.patience, f.multiline != nil || f.container()
}

// part is one line of input, as a part of an event.
type part struct {
	raw, text, time, stream, attrs []byte
	// channel is 1 for stdout and 2 for stderr. Each has events of its own.
	channel int
	// partial says that the next part in the channel is more of the same line.
	partial bool
	// continues says that the part belongs with the last one in its channel.
	continues bool
	fault     error
}

// joiner finds runs of lines that hold whole events. A run has several only where two channels' parts are interleaved.
type joiner struct {
	format *Format
	parts  []part
	// arena holds the text that parts do not share with the input.
	arena []byte
}

// next reads the first run into parts and returns its length, or 0 if later lines may yet belong to it. A run that would
// pass a record's limits ends there, and the rest starts another.
func (j *joiner) next(text []byte, final bool) (end int) {
	j.parts, j.arena = j.parts[:0], j.arena[:0]
	rule := j.format.multiline
	var open [3]bool
	// traceback says that Python has yet to name its exception, which it does in the next line that is not indented.
	traceback := false
	for end < len(text) {
		size := lineSize(text[end:], final)
		if end > 0 && (end+cmp.Or(size, len(text)-end) > MaxRecord || len(j.parts) == maxRecordLines) {
			return end
		} else if size == 0 {
			return 0
		}
		p := j.read(chomp(text[end : end+size]))
		p.continues = open[p.channel]
		if rule != nil && !p.continues && p.fault == nil {
			p.continues = end > 0 && p.channel == j.parts[0].channel && (traceback || rule.pattern.Match(p.text) == rule.trace)
			traceback = rule.trace && (bytes.HasPrefix(p.text, []byte("Traceback (")) || traceback && bytes.HasPrefix(p.text, []byte(" ")))
		}
		if end > 0 && !p.continues && open == [3]bool{} {
			return end
		}
		j.parts, open[p.channel], end = append(j.parts, p), p.partial, end+size
		if open == [3]bool{} && (rule == nil || p.fault != nil || j.format.isComment(j.parts[0].raw)) {
			return end
		}
	}
	if final {
		return end
	}
	return 0
}

func (j *joiner) read(line []byte) (p part) {
	if len(line) > 0 && (line[0] == 0 || line[0] == bom[0]) {
		line = bytes.TrimLeft(line, "\x00\ufeff")
	}
	switch {
	case len(line) > MaxRecord:
		p.fault = errTooLong
	case j.format.name == "cri":
		p.readCRI(line)
	case j.format.name == "docker":
		p.readDocker(line, &j.arena)
	default:
		p.text = line
	}
	p.raw = line
	return p
}

func (d *Decoder) decodeEvents(text []byte, line int64) int64 {
	j := &d.joiner
	for j.format = d.format; len(text) > 0; {
		size := j.next(text, true)
		for i := range j.parts {
			if !j.parts[i].continues {
				d.decodeEvent(j.parts[i:], line+int64(i))
			}
		}
		line, text = line+countLines(text[:size]), text[size:]
	}
	return line
}

// decodeEvent decodes the event that starts with the first of the parts.
func (d *Decoder) decodeEvent(parts []part, line int64) {
	first := &parts[0]
	text, partial := append(d.joined[:0], first.text...), first.partial
	for i := 1; i < len(parts) && (parts[i].continues || parts[i].channel != first.channel); i++ {
		if p := &parts[i]; p.channel == first.channel {
			if !partial {
				text = append(text, '\n')
			}
			text, partial = append(text, p.text...), p.partial
		}
	}
	d.joined, text = text, bytes.TrimRight(text, "\n")
	switch {
	case d.format.isComment(first.raw), first.fault != nil && len(bytes.Trim(first.raw, " \t\x1a")) == 0:
	case first.fault != nil:
		d.finish(first.fault, first.raw, line)
	case d.format.container():
		// A runtime may split a line inside a character, so only the whole can be checked.
		if d.dirty && !utf8.Valid(text) {
			d.repaired = appendRepaired(d.repaired[:0], text)
			text = d.repaired
		}
		d.fillContainer(first, text)
		d.finish(nil, first.raw, line)
	default:
		d.decodeLine(text, line)
	}
}
