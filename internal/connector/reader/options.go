package reader

import (
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Defaults are the options whose defaults depend on the command.
type Defaults struct {
	// Follow is the default of follow, for files.
	Follow bool
	// Latest makes start = 'latest' the default on an endless source.
	Latest bool
}

// settings is a source, checked.
type settings struct {
	name      string
	connector string
	columns   batch.Schema
	// detected says that the columns were, and keys gives the column of each key that is not its name.
	detected  bool
	keys      map[string]string
	format    *format.Format
	endless   bool
	latest    bool
	rate      float64
	idle      time.Duration
	maxFuture time.Duration
	// One of these says where the input is.
	path      string
	feed      connector.Feed
	topic     *connector.Topic
	generator *generator
	call      *call
	// dropsOldest makes room in a full inbox, instead of holding back its feed.
	dropsOldest bool
	// frozen is the options with the command's defaults written in, so that every node reads them alike.
	frozen spec.Options
}

// Check checks a source's options, and does no I/O. It writes the defaults into them, sets Endless, and fills Columns
// if the format fixes them. A fault in an option is a *spec.OptionError.
func Check(source spec.Source, defaults Defaults) (spec.Source, error) {
	s, err := readSettings(source, defaults)
	if err != nil {
		return source, err
	}
	source.Options, source.Columns, source.Endless = s.frozen, s.columns, s.endless
	if source.Watermark == nil {
		source.Watermark = s.defaultWatermark()
	}
	return source, nil
}

func readSettings(source spec.Source, defaults Defaults) (*settings, error) {
	s := &settings{name: source.Name, columns: source.Columns, detected: source.Detected, keys: source.Keys, frozen: spec.Options{}}
	maps.Copy(s.frozen, source.Options)
	r := s.frozen.Reader()
	s.connector = r.Choice("connector", "file", "file", "stdin", "http", "socket", "mqtt", "nats", "kafka", "generator", "overlay", "go")
	s.frozen["connector"] = s.connector
	switch s.connector {
	case "file":
		s.path = r.Required("path", "logs/*.log")
		if _, err := filepath.Match(s.path, ""); err != nil {
			r.Fail("path", fmt.Sprintf("the path '%s' has an unclosed [: write [[] for the character itself", s.path))
		}
		s.readFollow(r, defaults.Follow && !s.isStdin())
	case "stdin":
		s.readFollow(r, false)
	case "generator":
		s.generator = readGenerator(r)
		s.endless = s.generator.count == 0
	case "overlay":
		s.readMeasure(r)
	case "go":
		s.readCall(r, defaults.Follow)
	default:
		s.endless = true
	}
	if _, given := s.frozen["format"]; !given && !s.detects() {
		s.frozen["format"] = "json"
	}
	s.readFormat(r)
	if len(s.columns) == 0 {
		s.columns = s.format.Columns()
	}
	start := "earliest"
	if defaults.Latest && s.endless {
		start = "latest"
	}
	s.frozen["start"] = r.Choice("start", start, "earliest", "latest")
	s.latest = s.frozen["start"] == "latest"
	s.rate = r.Positive("rate", 0)
	s.idle = r.Duration("idle_timeout", time.Minute)
	if s.maxFuture = r.Duration("max_future", -1); s.maxFuture < 0 && s.endless {
		s.maxFuture = 5 * time.Minute
	}
	s.readServer(r)
	if err := r.Done(); err != nil {
		return nil, err
	}
	if len(s.columns) == 0 && !s.detects() {
		return nil, fmt.Errorf("the columns of %s cannot be detected before its messages come: declare them, as in CREATE SOURCE %[1]s (ts TIMESTAMP, value DOUBLE)", s.name)
	}
	return s, s.format.Check(s.columns)
}

func (s *settings) readFormat(r *spec.OptionReader) {
	s.format = format.Read(r)
	if s.detected {
		s.format = s.format.Detected(s.keys)
	}
	if s.connector == "socket" {
		s.format = s.format.Framed()
	}
	if s.format.Multiline() && !s.detects() {
		r.Fail("multiline", "multiline is for files and standard input: have the sender join an event's lines")
	}
}

// inputOptions leaves out the options that matter only to one reader.
func (s *settings) inputOptions() spec.Options {
	options := maps.Clone(s.frozen)
	for _, key := range []string{"start", "rate", "idle_timeout", "max_future"} {
		delete(options, key)
	}
	return options
}

// detects reports whether the input can be looked at before it is read.
func (s *settings) detects() bool { return s.connector == "file" || s.connector == "stdin" }

// readServer reads the options of the connectors that are neither files nor pipes.
func (s *settings) readServer(r *spec.OptionReader) {
	switch {
	case s.detects(), s.call != nil:
	case s.connector == "generator":
		s.settleGenerator()
	case s.connector == "kafka":
		s.topic = connector.ReadTopic(r)
	default:
		s.feed = connector.ReadFeed(s.connector, r, connector.FeedInput{Format: s.format, Columns: s.columns, Latest: s.latest})
		whenFull := "drop_oldest"
		if s.feed.Pausable() {
			whenFull = "block"
		}
		s.dropsOldest = r.Choice("when_full", whenFull, "block", "drop_oldest") == "drop_oldest"
	}
}

func (s *settings) readFollow(r *spec.OptionReader, fallback bool) {
	s.endless = r.Bool("follow", fallback)
	if r.Err() == nil {
		s.frozen["follow"] = strconv.FormatBool(s.endless)
	}
}

func (s *settings) isStdin() bool {
	return s.connector == "stdin" || s.path == "-" || s.path == "/dev/stdin"
}
