package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/status"
)

// outputFlag chooses how rows are printed.
type outputFlag struct {
	Output string `short:"o" enum:",table,json,csv" default:"" placeholder:"table|json|csv" help:"How to print rows: a table on a terminal, else JSON lines."`
}

// screen prints rows and messages from any goroutine, and keeps a progress line below them on a terminal.
type screen struct {
	console
	format string
	// several says that more than one query prints, so that each table needs a title.
	several bool

	mu       sync.Mutex
	progress bool
	printers []*printer
	latest   *printer
}

func newScreen(out console, flag outputFlag) *screen {
	s := &screen{console: out, format: flag.Output}
	if s.format == "" {
		if s.format = "json"; isTerminal(out.stdout) {
			s.format = "table"
		}
	}
	return s
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Write prints results.
func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clearProgress()
	return s.stdout.Write(data)
}

func (s *screen) clearProgress() {
	if s.progress {
		fmt.Fprint(s.stderr, "\r\x1b[K")
		s.progress = false
	}
}

// Note prints a message, which may quote input.
func (s *screen) Note(text string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clearProgress()
	_, err := fmt.Fprintln(s.stderr, "weir: "+format.Visible(text))
	return err
}

func (s *screen) showProgress(text string) {
	if !isTerminal(s.stderr) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprint(s.stderr, "\r\x1b[K"+text)
	s.progress = true
}

// printer prints one query's rows.
type printer struct {
	screen  *screen
	query   string
	schema  batch.Schema
	encoder format.Encoder
	started bool
	buffer  []byte
}

func (s *screen) printer(query string, schema batch.Schema) *printer {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.printers = append(s.printers, &printer{screen: s, query: query, schema: schema, encoder: format.NewEncoder(s.format, schema)})
	return s.printers[len(s.printers)-1]
}

// print repeats the heading whenever another query's rows have come between.
func (p *printer) print(rows *batch.Batch) error {
	s := p.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.buffer = p.buffer[:0]; s.latest != p {
		if s.format == "table" && s.several {
			p.buffer, p.encoder = fmt.Appendf(p.buffer, "\n%s:\n", format.Visible(p.query)), format.NewTable(p.schema)
		}
		p.buffer, p.started, s.latest = p.encoder.Header(p.buffer), true, p
	}
	p.buffer = p.encoder.Append(p.buffer, rows)
	s.clearProgress()
	_, err := s.stdout.Write(p.buffer)
	return err
}

// Columns and Rows print the results of a single query.
func (s *screen) Columns(schema batch.Schema) error {
	s.printer("", schema)
	return nil
}

func (s *screen) Rows(rows *batch.Batch) error { return s.printers[0].print(rows) }

// end removes the progress line, and gives empty results their headings if the queries succeeded.
func (s *screen) end(succeeded bool) {
	var headings []byte
	for _, p := range s.printers {
		if table, ok := p.encoder.(*format.Table); ok && succeeded {
			headings = table.End(headings)
		} else if !p.started && succeeded {
			headings = p.encoder.Header(headings)
		}
	}
	_, _ = s.Write(headings)
}

// noteDropped gives the totals of the rows that are not in a query's answer.
func (s *screen) noteDropped(prefix string, rows status.Rows) {
	if dropped := describeDropped(rows); dropped != "" {
		_ = s.Note(fmt.Sprintf("%sof %s read, %s", prefix, count(rows.Read, "row"), dropped))
	}
}

func describeDropped(rows status.Rows) string {
	var parts []string
	for _, kind := range []struct {
		n    *int64
		what string
	}{
		{&rows.Rejected, "rejected"}, {&rows.Errors, "failed in an expression"}, {&rows.Late, "late"}, {&rows.Shed, "shed"},
		{rows.Lost, "lost"}, {rows.Repeated, "perhaps repeated"},
	} {
		if kind.n == nil {
			parts = append(parts, "an unknown number "+kind.what)
		} else if *kind.n > 0 {
			parts = append(parts, grouped(*kind.n)+" "+kind.what)
		}
	}
	return strings.Join(parts, ", ")
}

// grouped writes a number with commas.
func grouped(n int64) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}
