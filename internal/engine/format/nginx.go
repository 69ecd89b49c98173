package format

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

// template is an nginx log_format.
type template struct {
	lead      []byte
	variables []variable
	columns   batch.Schema
	// json says that values have JSON's escapes, and are empty where they would be a dash.
	json bool
	// separator comes before any field that has been added to the end of the format since.
	separator byte
}

type variable struct {
	name string
	// field is its place in the columns, or -1 if an earlier variable has the same name.
	field int
	// until is the text between it and the next variable.
	until []byte
	shape shape
	// numeric says that its list is one of numbers.
	numeric bool
	// next is the byte that the next variable starts with, if there is no text between them.
	next byte
}

// shape is what a variable's values look like, which tells where one ends if it has no quotes.
type shape uint8

const (
	anyShape shape = iota
	wordShape
	listShape
	// addressShape is that of an address before a colon and its port.
	addressShape
	timeShape
	requestShape
	// proseShape is that of text which mostly has spaces.
	proseShape
)

// compileTemplate reads a log_format: the whole directive, its quoted strings, or just their text.
func compileTemplate(pasted string) (*template, error) {
	t := &template{separator: ' '}
	text := t.unwrap(strings.TrimSpace(pasted))
	places := regexp.MustCompile(`\$(\w+|\{\w+\})`).FindAllStringIndex(text, -1)
	if len(places) == 0 {
		return nil, errors.New("there are no nginx variables in it, such as $remote_addr")
	}
	t.lead = []byte(text[:places[0][0]])
	for i, place := range places {
		v := variable{name: strings.ToLower(strings.Trim(text[place[0]:place[1]], "${}")), field: -1, until: []byte(text[place[1]:])}
		if i+1 < len(places) {
			v.until = v.until[:places[i+1][0]-place[1]]
		}
		if i > 0 {
			if err := t.follow(&t.variables[i-1], v.name); err != nil {
				return nil, err
			}
		}
		if t.columns.Index(v.name) < 0 {
			v.field = len(t.columns)
			t.columns = append(t.columns, batch.Field{Name: v.name, Type: variableType(v.name)})
			if v.name == "request" {
				t.columns = append(t.columns, combinedColumns[logMethod:logStatus]...)
			}
		}
		v.shape = v.guessShape()
		v.numeric = v.shape == listShape && variableType(v.name) != batch.Text
		t.variables = append(t.variables, v)
	}
	return t, nil
}

// follow notes what parts a variable from the next, which has a name.
func (t *template) follow(v *variable, name string) error {
	if v.shape == wordShape && strings.HasSuffix(v.name, "_addr") && string(v.until) == ":" && strings.HasSuffix(name, "_port") {
		v.shape = addressShape
	}
	switch between := strings.Trim(string(v.until), `"[]`); {
	case len(between) == 1 && strings.Contains(" \t|,;", between):
		t.separator = between[0]
	case len(v.until) > 0, v.name == "is_args":
	case name == "request_uri" || name == "uri" || name == "document_uri":
		v.next = '/'
	case name == "is_args":
		v.next = '?'
	default:
		return fmt.Errorf("nothing parts $%s from $%s: write one variable for both", v.name, name)
	}
	return nil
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

func variableType(name string) batch.Type {
	switch name {
	case "time_local", "time_iso8601", "msec":
		return batch.Timestamp
	case "status", "body_bytes_sent", "bytes_sent", "bytes_received", "request_length", "content_length", "connection",
		"connection_requests", "remote_port", "server_port", "pid",
		"upstream_status", "upstream_response_length", "upstream_bytes_sent", "upstream_bytes_received":
		return batch.BigInt
	case "request_time", "session_time", "connection_time", "gzip_ratio", "upstream_response_time", "upstream_connect_time",
		"upstream_header_time", "upstream_queue_time", "upstream_first_byte_time", "upstream_session_time":
		return batch.Double
	}
	return batch.Text
}

func (v *variable) guessShape() shape {
	name := v.name
	switch name {
	case "time_local":
		return timeShape
	case "request":
		return requestShape
	case "http_user_agent":
		if v.field >= 0 { // only the first, since each multiplies the ways to split a line
			return proseShape
		}
	case "remote_addr", "realip_remote_addr", "proxy_protocol_addr", "server_addr", "host", "http_host", "hostname", "server_name",
		"proxy_host", "scheme", "https", "request_method", "request_uri", "args", "query_string", "server_protocol", "request_id",
		"request_completion", "pipe", "ssl_protocol", "ssl_cipher", "ssl_server_name", "upstream_cache_status":
		return wordShape
	}
	switch typed := variableType(name) != batch.Text; {
	case strings.HasPrefix(name, "upstream_") && (typed || len(v.until) > 0), name == "upstream_addr", strings.HasSuffix(name, "x_forwarded_for"):
		return listShape
	case typed:
		return wordShape
	}
	return anyShape
}
