package format

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format/jsonscan"
)

// template is an nginx log_format.
type template struct {
	lead      []byte
	variables []variable
	columns   batch.Schema
	// json says that values have JSON's escapes, and are empty where they would be a dash.
	json bool
}

type variable struct {
	name string
	// field is its place in the columns, or -1 if an earlier variable has the same name.
	field int
	// until is the text between it and the next variable.
	until []byte
}

// compileTemplate reads a log_format: the whole directive, its quoted strings, or just their text.
func compileTemplate(pasted string) (*template, error) {
	t := &template{}
	text := t.unwrap(strings.TrimSpace(pasted))
	places := regexp.MustCompile(`\$(\w+|\{\w+\})`).FindAllStringIndex(text, -1)
	if len(places) == 0 {
		return nil, errors.New("there are no nginx variables in it, such as $remote_addr")
	}
	t.lead = []byte(text[:places[0][0]])
	for i, place := range places {
		v := variable{name: strings.ToLower(strings.Trim(text[place[0]:place[1]], "${}")), field: -1, until: []byte(text[place[1]:])}
		if i+1 < len(places) {
			if v.until = v.until[:places[i+1][0]-place[1]]; len(v.until) == 0 {
				return nil, fmt.Errorf("nothing parts $%s from the next variable: write one variable for both", v.name)
			}
		}
		if t.columns.Index(v.name) < 0 {
			v.field = len(t.columns)
			t.columns = append(t.columns, batch.Field{Name: v.name, Type: variableType(v.name)})
			if v.name == "request" {
				t.columns = append(t.columns, combinedColumns()[logMethod:logStatus]...)
			}
		}
		t.variables = append(t.variables, v)
	}
	return t, nil
}

// unwrap joins the strings of a directive. Text that is no directive is returned as it is.
func (t *template) unwrap(text string) string {
	start := regexp.MustCompile(`^(log_format\s+\S+\s+)?(escape=(\w+)\s+)?`).FindStringSubmatch(text)
	t.json, text = start[3] == "json", text[len(start[0]):]
	if start[0] == "" && !strings.HasPrefix(text, "'") {
		return text
	}
	var joined strings.Builder
	unescape := strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t")
	for _, part := range regexp.MustCompile(`#.*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`).FindAllString(text, -1) {
		if part[0] != '#' {
			joined.WriteString(unescape.Replace(part[1 : len(part)-1]))
		}
	}
	if joined.Len() == 0 {
		return strings.TrimSuffix(text, ";")
	}
	return joined.String()
}

// variableType leaves the upstream variables as text, since they hold a list when a request was retried.
func variableType(name string) batch.Type {
	switch name {
	case "time_local", "time_iso8601", "msec":
		return batch.Timestamp
	case "status", "body_bytes_sent", "bytes_sent", "bytes_received", "request_length", "content_length", "connection",
		"connection_requests", "remote_port", "server_port", "pid":
		return batch.BigInt
	case "request_time", "session_time", "connection_time", "gzip_ratio":
		return batch.Double
	}
	return batch.Text
}

func (d *Decoder) parseTemplate(line []byte) error {
	t := d.format.template
	escapes := d.escapes
	rest, ok := bytes.CutPrefix(line, t.lead)
	if !ok {
		return fmt.Errorf("the line does not start with '%s', as log_format does", t.lead)
	}
	for i := range t.variables {
		v := &t.variables[i]
		end := v.end(rest, escapes)
		if end < 0 {
			return fmt.Errorf("the line does not match log_format: there is no '%s' after $%s", v.until, v.name)
		}
		d.setVariable(v, rest[:end], escapes)
		rest = rest[end+len(v.until):]
	}
	if len(trimSpace(rest)) > 0 {
		return errors.New("the line goes on after the end of log_format")
	}
	return nil
}

func (d *Decoder) setVariable(v *variable, text []byte, escapes bool) {
	if json := d.format.template.json; v.field < 0 || json && len(text) == 0 {
		return
	} else if json && escapes {
		start := len(d.arena)
		d.arena = jsonscan.Unescape(d.arena, text)
		text, escapes = d.arena[start:], false
	}
	d.setLogged(v.field, text, escapes)
	if v.name == "request" {
		d.setRequest(v.field+1, text, escapes)
	}
}

// end returns where the variable's value ends in text, or -1.
func (v *variable) end(text []byte, escapes bool) int {
	switch {
	case len(v.until) == 0:
		return len(bytes.TrimRight(text, " "))
	case escapes && v.until[0] == '"':
		if end := closingQuote(text); end >= 0 && bytes.HasPrefix(text[end:], v.until) {
			return end
		}
		return -1
	}
	from := 0
	if v.name == "time_local" {
		from = min(len(text), len("17/Nov/2013:06:31:30 -0500"))
	}
	for {
		found := bytes.Index(text[from:], v.until)
		if found < 0 {
			return -1
		}
		// nginx parts the items of a list with ", " and " : ".
		switch end := from + found; {
		case v.until[0] != ' ' || !v.isList():
			return end
		case end > 0 && text[end-1] == ',':
			from = end + 1
		case bytes.HasPrefix(text[end:], []byte(" : ")):
			from = end + 3
		default:
			return end
		}
	}
}

func (v *variable) isList() bool {
	return strings.HasPrefix(v.name, "upstream_") || strings.HasSuffix(v.name, "x_forwarded_for")
}
