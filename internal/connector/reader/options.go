package reader

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/derived"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

// Defaults are the options whose defaults depend on the command.
type Defaults struct {
	// Follow is the default of follow, for files.
	Follow bool
	// Latest makes start = 'latest' the default on an endless source.
	Latest bool
}

// Connector is a kind of source. Read sets Endless, calls [Settings.ReadShared], and says where the input is. Faults go to r.
type Connector struct {
	Name string
	Read func(r *spec.OptionReader, s *Settings)
}

// Settings is a source, checked.
type Settings struct {
	Name      string
	Connector string
	Columns   batch.Schema
	// source is as it was given, and byArrival says that its event time rests on _received.
	source    spec.Source
	byArrival bool
	// detected says that the columns were, and keys gives the column of each key that is not its name.
	detected  bool
	keys      map[string]string
	Format    *format.Format
	Endless   bool
	Latest    bool
	Rate      float64
	idle      time.Duration
	maxFuture time.Duration
	Watermark *spec.Watermark
	Defaults  Defaults
	// Since and Until are the source's range. A connector sets Seeks, before it calls ReadShared, if it can find a time.
	Since, Until time.Time
	Seeks        bool
	// A connector sets one of these: the Path of files or a pipe, a Feed that fills an inbox, or how to Open its input.
	Path string
	Feed connector.Feed
	Open func(host *connector.Host, s *Base, saved *wire.Reader) (Input, error)
	// ManyRows says that a feed's message holds any number of rows, and CutsRows that it cuts messages by the columns.
	ManyRows, CutsRows bool
	// Backlog says that a server may hold rows from before the source, and does not tell at once.
	Backlog bool
	// dropsOldest makes room in a full inbox, instead of holding back its feed.
	dropsOldest  bool
	startsAtTime bool
	// Options is the options with the command's defaults written in, so that every node reads them alike.
	Options    spec.Options
	connectors []Connector
}

// Fill returns the source with its defaults written in, and with its columns if the format fixes them.
func (s *Settings) Fill(source spec.Source) spec.Source {
	source.Options, source.Columns, source.Endless, source.Watermark = s.Options, s.Columns, s.Endless, s.Watermark
	return source
}

// ReadSettings checks a source's options, and does no I/O. The first connector is the default. A fault in an option is
// a *spec.OptionError.
func ReadSettings(source spec.Source, defaults Defaults, connectors []Connector) (*Settings, error) {
	s := &Settings{
		Name: source.Name, Columns: source.Columns, detected: source.Detected, keys: source.Keys, Watermark: source.Watermark,
		source: source, byArrival: derived.TimedByArrival(source),
		Since: source.Since, Until: source.Until, Defaults: defaults, Options: spec.Options{}, connectors: connectors,
	}
	maps.Copy(s.Options, source.Options)
	r := s.Options.Reader()
	var names []string
	for _, c := range connectors {
		names = append(names, c.Name)
	}
	s.Connector = r.Choice("connector", names[0], names...)
	s.Options["connector"] = s.Connector
	connectors[slices.Index(names, s.Connector)].Read(r, s)
	if s.Feed != nil {
		s.readWhenFull(r)
	}
	if err := r.Done(); err != nil {
		return nil, err
	}
	if err := s.CheckByTime(); err != nil && s.Ranged() {
		return nil, err
	}
	if len(s.Columns) == 0 && !s.Detects() {
		return nil, fmt.Errorf("the columns of %s cannot be detected before its messages come: declare them, as in CREATE SOURCE %[1]s (ts TIMESTAMP, value DOUBLE)", s.Name)
	}
	return s, s.Format.Check(s.Columns)
}

// ReadShared reads the options that every source has. Their defaults depend on Endless and Path.
func (s *Settings) ReadShared(r *spec.OptionReader) {
	if _, given := s.Options["format"]; !given && !s.Detects() {
		s.Options["format"] = "json"
	}
	s.readFormat(r)
	if len(s.Columns) == 0 {
		s.Columns = s.Format.Columns()
	}
	s.readStart(r)
	s.Rate = r.Positive("rate", 0)
	s.idle = r.Duration("idle_timeout", time.Minute)
	s.maxFuture = r.Duration("max_future", -1)
	if s.maxFuture < 0 && s.Endless {
		s.maxFuture = 5 * time.Minute
	}
	s.Endless = s.Endless && s.Until.IsZero()
}

// readStart only checks a start that is a time. Each query fixes it for itself, as its source's Since.
func (s *Settings) readStart(r *spec.OptionReader) {
	start := "earliest"
	if s.Defaults.Latest && s.Endless {
		start = "latest"
	}
	if text := r.Text("start", ""); !strings.ContainsAny(text, "0123456789") {
		s.Options["start"] = r.Choice("start", start, "earliest", "latest")
	} else if _, err := ParseTime(text, time.Now()); err != nil {
		r.Fail("start", "start: "+err.Error())
	} else if err := s.CheckByTime(); err != nil {
		r.Fail("start", err.Error())
	}
	s.Latest = s.Options["start"] == "latest"
	s.startsAtTime = !s.Latest && s.Options["start"] != "earliest"
}

// Ranged reports whether only a range of time is read.
func (s *Settings) Ranged() bool { return !s.Since.IsZero() || !s.Until.IsZero() }

func (s *Settings) readFormat(r *spec.OptionReader) {
	s.Format = format.Read(r)
	if s.detected {
		s.Format = s.Format.Detected(s.keys)
	}
	if s.Format.Multiline() && !s.Detects() {
		r.Fail("multiline", "multiline is for files and standard input: have the sender join an event's lines")
	}
}

// inputOptions leaves out the options that matter only to one reader.
func (s *Settings) inputOptions() spec.Options {
	options := maps.Clone(s.Options)
	for _, key := range []string{"start", "rate", "idle_timeout", "max_future"} {
		delete(options, key)
	}
	return options
}

// Detects reports whether the input can be looked at before it is read.
func (s *Settings) Detects() bool { return s.Path != "" }

func (s *Settings) readWhenFull(r *spec.OptionReader) {
	whenFull := "drop_oldest"
	if s.Feed.Pausable() {
		whenFull = "block"
	}
	s.dropsOldest = r.Choice("when_full", whenFull, "block", "drop_oldest") == "drop_oldest"
}

// ReadFollow sets Endless from the option follow.
func (s *Settings) ReadFollow(r *spec.OptionReader, fallback bool) {
	s.Endless = r.Bool("follow", fallback)
	if r.Err() == nil {
		s.Options["follow"] = strconv.FormatBool(s.Endless)
	}
}

// IsStdin reports whether the input is standard input.
func (s *Settings) IsStdin() bool { return s.Path == "-" || s.Path == "/dev/stdin" }
