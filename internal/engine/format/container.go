package format

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// The fields of a container's log, in the order of containerColumns.
const (
	containerTime = iota
	containerStream
	containerLog
	containerAttrs
)

var containerColumns = batch.Schema{
	{Name: "time", Type: batch.Timestamp}, {Name: "stream", Type: batch.Text}, {Name: "log", Type: batch.Text},
	{Name: "attrs", Type: batch.JSON},
}

// containerAliases are Vector's names.
var containerAliases = map[string]string{"timestamp": "time", "message": "log"}

var (
	errCRI    = errors.New("the line is not TIME STREAM F|P TEXT, as a container runtime writes it")
	errDocker = errors.New(`the line is not a JSON object with "log", "stream" and "time", as Docker writes it`)

	criLine    = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\S+ std(out|err) [FP]\b`)
	dockerLine = regexp.MustCompile(`^\{"log":".*","stream":"std(out|err)",("attrs":\{.*\},)?"time":"[^"]+"\}$`)
)

// containerOf returns "cri" or "docker" if text starts with a line of one.
func containerOf(text []byte) string {
	text = bytes.TrimLeft(text, " \t\r\n")
	switch first := bytes.TrimSpace(text[:lineSize(text, true)]); {
	case criLine.Match(first):
		return "cri"
	case dockerLine.Match(first):
		return "docker"
	}
	return ""
}

// readCRI reads a line such as `2026-01-31T09:30:00.1Z stdout F text`, where P in place of F says that the text goes on.
func (p *part) readCRI(line []byte) {
	var tags []byte
	p.time, line = cutWord(line)
	p.stream, line = cutWord(line)
	tags, p.text = cutWord(line)
	tag, _, _ := bytes.Cut(tags, []byte(":"))
	p.partial = string(tag) == "P"
	if !p.partial && string(tag) != "F" || !p.setChannel() {
		*p = part{fault: errCRI}
	}
}

// readDocker reads a line of the json-file driver. Text that does not end in a line feed goes on.
func (p *part) readDocker(line []byte, arena *[]byte) {
	line = trimSpace(line)
	i, logged := 0, false
	for before := byte('{'); i < len(line) && line[i] == before; before = ',' {
		i = jsonscan.Space(line, i+1)
		nameEnd, start := jsonscan.Key(line, i)
		end := start
		if start >= 0 {
			end = jsonscan.Value(line, start, 1)
		}
		if end < 0 {
			logged = false
			break
		}
		name, value := line[i+1:nameEnd-1], line[start:end]
		i = jsonscan.Space(line, end)
		switch {
		case string(name) == "attrs":
			p.attrs = value
		case value[0] != '"':
		case string(name) == "time":
			p.time = value[1 : len(value)-1]
		case string(name) == "stream":
			p.stream = value[1 : len(value)-1]
		case string(name) == "log":
			from := len(*arena)
			*arena = jsonscan.Unescape(*arena, value[1:len(value)-1])
			p.text, logged = (*arena)[from:], true
		}
	}
	if !logged || string(line[i:]) != "}" || p.time == nil || !p.setChannel() {
		*p = part{fault: errDocker}
	} else if p.partial = !bytes.HasSuffix(p.text, []byte("\n")); !p.partial {
		p.text = chomp(p.text)
	}
}

func (p *part) setChannel() bool {
	switch string(p.stream) {
	case "stdout":
		p.channel = 1
	case "stderr":
		p.channel = 2
	}
	return p.channel != 0
}

// fillContainer gives the columns an event's text, and the other fields of its first line.
func (d *Decoder) fillContainer(first *part, text []byte) {
	d.set(containerTime, first.time)
	d.set(containerStream, first.stream)
	d.set(containerLog, text)
	if first.attrs != nil {
		d.set(containerAttrs, first.attrs)
	}
}
