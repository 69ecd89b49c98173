// Package plan checks scripts and turns their queries into graphs of operators. It does no I/O: what it needs to know
// of the world, it asks an [Environment].
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Environment is the world outside a script. A *spec.OptionError from it is reported at that option.
type Environment interface {
	// Source and Sink return what was declared before the script.
	Source(name string) (spec.Source, bool)
	Sink(name string) (spec.Sink, bool)
	// Names lists those, for suggestions.
	Names() []string
	// Describe checks a source's options, and fills in its columns, its format and whether it is endless.
	Describe(spec.Source) (spec.Source, error)
	CheckSink(spec.Sink) error
	// ReadTable reads the whole of a described source, as a lookup table.
	ReadTable(spec.Source) (*batch.Batch, error)
}

// Script is what a text declares, in order.
type Script struct {
	Sources []spec.Source
	Sinks   []spec.Sink
	Views   []spec.View
	Queries []*Query
	// ViewUses has, for each view, the sources and views that it reads, directly or not, in lower case.
	ViewUses map[string][]string

	syntax *sql.Script
	env    Environment
	places map[string]place // of each declaration, by its name in lower case
	tables map[[2]string]*tableRows
	// files has the paths that are streamed, each described once.
	files []spec.Source
}

type place struct {
	syntax *sql.Script
	sql.Pos
}

// File is SQL text, and the name to give it in errors.
type File struct {
	Name string `json:"file"`
	Text string `json:"sql"`
}

// Compile parses and checks a script. Its errors are of type *sql.Error.
func Compile(file, text string, env Environment) (*Script, error) {
	return CompileFiles([]File{{file, text}}, env)
}

// CompileFiles makes one script of several files. A query may then use the sources, sinks and views of any of them.
func CompileFiles(files []File, env Environment) (*Script, error) {
	s := &Script{ViewUses: map[string][]string{}, env: env, places: map[string]place{}, tables: map[[2]string]*tableRows{}}
	var parsed []*sql.Script
	for _, file := range files {
		syntax, err := sql.Parse(file.Name, file.Text)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, syntax)
	}
	type step struct {
		pass      int
		syntax    *sql.Script
		statement sql.Statement
		do        func()
	}
	var steps []step
	for _, syntax := range parsed {
		for _, statement := range syntax.Statements {
			add := func(pass int, do func()) { steps = append(steps, step{pass, syntax, statement, do}) }
			switch statement := statement.(type) {
			case *sql.CreateSource:
				add(0, func() { s.addSource(statement) })
			case *sql.CreateSink:
				add(0, func() { s.addSink(statement) })
			case *sql.CreateView:
				add(0, func() { s.addView(statement) })
				add(1, func() { s.checkView(statement) })
			case *sql.CreateQuery:
				add(2, func() { s.addQuery(statement) })
			case *sql.Query:
				add(0, func() { s.addBare(statement) })
			}
		}
	}
	if len(files) > 1 {
		slices.SortStableFunc(steps, func(a, b step) int { return a.pass - b.pass })
	}
	for _, step := range steps {
		s.syntax = step.syntax
		if err := sql.Catch(step.do); err != nil {
			return nil, s.syntax.Locate(step.statement, err)
		}
	}
	if len(parsed) > 0 {
		s.syntax = parsed[len(parsed)-1]
	}
	return s, nil
}

// ErrorAt returns a *sql.Error at the statement that declares a name.
func (s *Script) ErrorAt(name, message string) error {
	at := s.places[strings.ToLower(name)]
	return cmp.Or(at.syntax, s.syntax).Errorf(at.Pos, "%s", message)
}

func (s *Script) declare(name sql.Ident) {
	if s.Declares(name.Text) {
		s.syntax.Fail(name, "%s is declared twice; sources, sinks, views and queries share their names, so choose another", name.Text)
	}
	s.places[strings.ToLower(name.Text)] = place{s.syntax, name.Pos}
}

// Declares reports whether it has a source, sink, view or query of a name.
func (s *Script) Declares(name string) bool {
	_, declared := s.places[strings.ToLower(name)]
	return declared
}

func optionsOf(list []sql.Option) spec.Options {
	options := spec.Options{}
	for _, option := range list {
		options[option.Key] = option.Value
	}
	return options
}

// check bails out if there is an error, which it puts at the option that it is about, or else at the fallback.
func (s *Script) check(err error, options []sql.Option, fallback sql.Node) {
	if fault, ok := errors.AsType[*spec.OptionError](err); ok {
		if option, found := xslices.Find(options, func(o sql.Option) bool { return o.Key == fault.Key }); found {
			fallback = option
		}
	}
	sql.Check(s.syntax.Locate(fallback, err))
}

func (s *Script) addSource(statement *sql.CreateSource) {
	s.declare(statement.Name)
	source := spec.Source{Name: statement.Name.Text, Options: optionsOf(statement.Options)}
	for _, column := range statement.Columns {
		source.Columns = append(source.Columns, batch.Field{Name: column.Name.Text, Type: column.Type})
		if column.Date {
			source.Dates = append(source.Dates, column.Name.Text)
		}
	}
	options := source.Options.Reader()
	source.Nodes = options.Selector("nodes")
	s.check(options.Err(), statement.Options, statement)
	delete(source.Options, "nodes")
	source.Watermark, source.Derived = s.watermark(statement.Watermark), declaredComputed(statement)
	if len(source.Columns) > 0 { // before the environment can report it without a place
		s.checkWatermark(s.derive(source, statement), statement.Watermark)
	}
	source, err := s.env.Describe(source)
	s.check(err, statement.Options, statement)
	source = s.derive(source, statement)
	s.Sources = append(s.Sources, source)
	s.checkWatermark(source, statement.Watermark)
}

func (s *Script) watermark(clause *sql.Watermark) *spec.Watermark {
	if clause == nil {
		return nil
	}
	watermark := &spec.Watermark{Column: clause.Column.Text}
	if clause.Allowance == nil {
		return watermark
	}
	allowance := (&expr.Binder{Script: s.syntax}).Constant(clause.Allowance, batch.Interval)
	watermark.Allowance = time.Duration(allowance.Ints[0])
	if watermark.Allowance < 0 {
		s.syntax.Fail(clause.Allowance, "the allowance for late rows cannot be negative")
	}
	return watermark
}

func (s *Script) checkWatermark(source spec.Source, clause *sql.Watermark) {
	if clause == nil {
		return
	}
	name, schema := clause.Column.Text, source.Schema()
	switch i := schema.Index(name); {
	case i < 0:
		s.syntax.Fail(clause.Column, "%s has no column %s%s", source.Name, name, spec.Hint(name, schema.Names()))
	case schema[i].Type != batch.Timestamp && source.Columns.Index(name) < 0:
		s.syntax.Fail(clause.Column, "a watermark needs a TIMESTAMP, but %s is %s; compute one, as with CAST(... AS TIMESTAMP)", name, schema[i].Type)
	case schema[i].Type != batch.Timestamp:
		s.syntax.Fail(clause.Column, "a watermark needs a TIMESTAMP, but %s is %s; declare it as %s TIMESTAMP",
			name, schema[i].Type, sql.QuoteName(name))
	}
}

func (s *Script) addSink(statement *sql.CreateSink) {
	s.declare(statement.Name)
	sink := spec.Sink{Name: statement.Name.Text, Options: optionsOf(statement.Options)}
	sink.Node = sink.Options["node"]
	r := sink.Options.Reader()
	if sink.Nodes = r.Selector("nodes"); sink.Node != "" && sink.Nodes != "" {
		r.Fail("nodes", "give either node, for one, or nodes, for any one of several")
	}
	s.check(r.Err(), statement.Options, statement)
	delete(sink.Options, "node")
	delete(sink.Options, "nodes")
	s.check(s.env.CheckSink(sink), statement.Options, statement)
	s.Sinks = append(s.Sinks, sink)
}

func (s *Script) addQuery(statement *sql.CreateQuery) {
	s.declare(statement.Name)
	options, err := readOptions(optionsOf(statement.Options))
	s.check(err, statement.Options, statement)
	definition := Definition{Name: statement.Name.Text, Options: options, Dialect: dialect}
	if into := statement.Into; into.Text != "" {
		sink, ok := s.sink(into.Text)
		if !ok {
			s.unknown("sink", into.Text, into, "; declare it first with CREATE SINK")
		}
		definition.Sink = &sink
	}
	s.Queries = append(s.Queries, s.compileNew(definition, statement.Query).withTime(statement.Query))
}

func (s *Script) addBare(query *sql.Query) {
	name := sql.Ident{Pos: query.Pos, Text: "main"}
	for n := 2; s.Declares(name.Text); n++ {
		name.Text = fmt.Sprint("main_", n)
	}
	s.declare(name)
	options, _ := readOptions(nil)
	s.Queries = append(s.Queries, s.compileNew(Definition{Name: name.Text, Bare: true, Options: options, Dialect: dialect}, query))
}

func (s *Script) source(name string) (spec.Source, bool) {
	if i := slices.IndexFunc(s.Sources, func(source spec.Source) bool { return strings.EqualFold(source.Name, name) }); i >= 0 {
		return s.Sources[i], true
	}
	if _, redeclared := findView(s.Views, name); redeclared {
		return spec.Source{}, false
	}
	return s.env.Source(name)
}

func (s *Script) sink(name string) (spec.Sink, bool) {
	if i := slices.IndexFunc(s.Sinks, func(sink spec.Sink) bool { return strings.EqualFold(sink.Name, name) }); i >= 0 {
		return s.Sinks[i], true
	}
	return s.env.Sink(name)
}

// unknown refuses a name that is not of the wanted kind.
func (s *Script) unknown(kind, name string, at sql.Node, fix string, more ...string) {
	names := slices.Concat(more, s.env.Names())
	for _, source := range s.Sources {
		names = append(names, source.Name)
	}
	for _, sink := range s.Sinks {
		names = append(names, sink.Name)
	}
	for _, view := range s.Views {
		names = append(names, view.Name)
	}
	closest, ok := spec.Closest(name, names)
	switch {
	case s.Declares(name) || strings.EqualFold(closest, name):
		s.syntax.Fail(at, "%s is not a %s", name, kind)
	case ok:
		fix = "; did you mean " + closest + "?"
	}
	s.syntax.Fail(at, "unknown %s %s%s", kind, name, fix)
}
