// Package plan checks scripts and turns their queries into graphs of operators. It does no I/O: what it needs to know
// of the world, it asks an [Environment].
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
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
	// ReadTable reads the whole of a described source, to be carried in a query as a lookup table.
	ReadTable(spec.Source) (*batch.Batch, error)
}

// Script is what a text declares, in order.
type Script struct {
	Sources []spec.Source
	Sinks   []spec.Sink
	Queries []*Query

	syntax *sql.Script
	env    Environment
	places map[string]sql.Pos // of each declaration, by its name in lower case
}

// Compile parses and checks a script. Its errors are of type *sql.Error.
func Compile(file, text string, env Environment) (*Script, error) {
	syntax, err := sql.Parse(file, text)
	if err != nil {
		return nil, err
	}
	s := &Script{syntax: syntax, env: env, places: map[string]sql.Pos{}}
	for _, statement := range syntax.Statements {
		switch statement := statement.(type) {
		case *sql.CreateSource:
			err = s.addSource(statement)
		case *sql.CreateSink:
			err = s.addSink(statement)
		case *sql.CreateQuery:
			err = s.addQuery(statement)
		case *sql.Query:
			err = s.addBare(statement)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// ErrorAt returns a *sql.Error at the statement that declares a name.
func (s *Script) ErrorAt(name, message string) error {
	return s.syntax.Errorf(s.places[strings.ToLower(name)], "%s", message)
}

func (s *Script) declare(name sql.Ident) error {
	if _, taken := s.places[strings.ToLower(name.Text)]; taken {
		return s.syntax.Errorf(name, "%s is declared twice; sources, sinks and queries share their names, so choose another", name.Text)
	}
	s.places[strings.ToLower(name.Text)] = name.Pos
	return nil
}

func optionsOf(list []sql.Option) spec.Options {
	options := spec.Options{}
	for _, option := range list {
		options[option.Key] = option.Value
	}
	return options
}

// locate puts an error at the option that it is about, or else at the fallback.
func (s *Script) locate(err error, options []sql.Option, fallback sql.Node) error {
	if fault, ok := errors.AsType[*spec.OptionError](err); ok {
		if i := slices.IndexFunc(options, func(o sql.Option) bool { return o.Key == fault.Key }); i >= 0 {
			fallback = options[i]
		}
	}
	return s.syntax.Errorf(fallback, "%v", err)
}

func (s *Script) addSource(statement *sql.CreateSource) error {
	if err := s.declare(statement.Name); err != nil {
		return err
	}
	source := spec.Source{Name: statement.Name.Text, Options: optionsOf(statement.Options)}
	for _, column := range statement.Columns {
		source.Columns = append(source.Columns, batch.Field{Name: column.Name.Text, Type: column.Type})
		if column.Date {
			source.Dates = append(source.Dates, column.Name.Text)
		}
	}
	options := source.Options.Reader()
	source.Nodes = options.Selector("nodes")
	if options.Err() != nil {
		return s.locate(options.Err(), statement.Options, statement)
	}
	delete(source.Options, "nodes")
	var err error
	source.Watermark, err = s.watermark(statement.Watermark)
	if err != nil {
		return err
	}
	if len(source.Columns) > 0 { // before the environment can report it without a place
		if err := s.checkWatermark(source, statement.Watermark); err != nil {
			return err
		}
	}
	source, err = s.env.Describe(source)
	if err != nil {
		return s.locate(err, statement.Options, statement)
	}
	s.Sources = append(s.Sources, source)
	return s.checkWatermark(source, statement.Watermark)
}

func (s *Script) watermark(clause *sql.Watermark) (*spec.Watermark, error) {
	if clause == nil {
		return nil, nil
	}
	watermark := &spec.Watermark{Column: clause.Column.Text}
	if clause.Allowance == nil {
		return watermark, nil
	}
	allowance, err := (&expr.Binder{Script: s.syntax}).Constant(clause.Allowance, batch.Interval)
	if err != nil {
		return nil, err
	}
	watermark.Allowance = time.Duration(allowance.Ints[0])
	if watermark.Allowance < 0 {
		return nil, s.syntax.Errorf(clause.Allowance, "the allowance for late rows cannot be negative")
	}
	return watermark, nil
}

func (s *Script) checkWatermark(source spec.Source, clause *sql.Watermark) error {
	if clause == nil {
		return nil
	}
	name := clause.Column.Text
	switch i := source.Columns.Index(name); {
	case i < 0:
		return s.syntax.Errorf(clause.Column, "%s has no column %s%s", source.Name, name, spec.Hint(name, source.Columns.Names()))
	case source.Columns[i].Type != batch.Timestamp:
		return s.syntax.Errorf(clause.Column, "a watermark needs a TIMESTAMP, but %s is %s; declare it as %s TIMESTAMP",
			name, source.Columns[i].Type, sql.QuoteName(name))
	}
	return nil
}

func (s *Script) addSink(statement *sql.CreateSink) error {
	if err := s.declare(statement.Name); err != nil {
		return err
	}
	sink := spec.Sink{Name: statement.Name.Text, Options: optionsOf(statement.Options)}
	sink.Node = sink.Options["node"]
	delete(sink.Options, "node")
	if err := s.env.CheckSink(sink); err != nil {
		return s.locate(err, statement.Options, statement)
	}
	s.Sinks = append(s.Sinks, sink)
	return nil
}

func (s *Script) addQuery(statement *sql.CreateQuery) error {
	if err := s.declare(statement.Name); err != nil {
		return err
	}
	definition := Definition{Name: statement.Name.Text, Dialect: dialect}
	var err error
	definition.Options, err = readOptions(optionsOf(statement.Options))
	if err != nil {
		return s.locate(err, statement.Options, statement)
	}
	if into := statement.Into; into.Text != "" {
		sink, ok := s.sink(into.Text)
		if !ok {
			return s.unknown("sink", into.Text, into, "; declare it first with CREATE SINK")
		}
		definition.Sink = &sink
	}
	return s.plan(definition, statement.Query)
}

func (s *Script) addBare(query *sql.Query) error {
	name := sql.Ident{Pos: query.Pos, Text: "main"}
	for n := 2; s.declare(name) != nil; n++ {
		name.Text = fmt.Sprint("main_", n)
	}
	options, _ := readOptions(nil)
	return s.plan(Definition{Name: name.Text, Bare: true, Options: options, Dialect: dialect}, query)
}

func (s *Script) plan(definition Definition, syntax *sql.Query) error {
	query, err := s.compile(definition, syntax)
	if err == nil {
		s.Queries = append(s.Queries, query.withTime(syntax))
	}
	return err
}

func (s *Script) source(name string) (spec.Source, bool) {
	if i := slices.IndexFunc(s.Sources, func(source spec.Source) bool { return strings.EqualFold(source.Name, name) }); i >= 0 {
		return s.Sources[i], true
	}
	return s.env.Source(name)
}

func (s *Script) sink(name string) (spec.Sink, bool) {
	if i := slices.IndexFunc(s.Sinks, func(sink spec.Sink) bool { return strings.EqualFold(sink.Name, name) }); i >= 0 {
		return s.Sinks[i], true
	}
	return s.env.Sink(name)
}

// unknown returns the error for a name that is not of the wanted kind.
func (s *Script) unknown(kind, name string, at sql.Node, fix string, more ...string) error {
	names := slices.Concat(more, s.env.Names())
	for _, source := range s.Sources {
		names = append(names, source.Name)
	}
	for _, sink := range s.Sinks {
		names = append(names, sink.Name)
	}
	_, declared := s.places[strings.ToLower(name)]
	closest, ok := spec.Closest(name, names)
	switch {
	case declared || strings.EqualFold(closest, name):
		return s.syntax.Errorf(at, "%s is not a %s", name, kind)
	case ok:
		fix = "; did you mean " + closest + "?"
	}
	return s.syntax.Errorf(at, "unknown %s %s%s", kind, name, fix)
}
