package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/wire"
)

// event is one line of a stream of results. It has one of these: columns first, and done or error last.
type event struct {
	Columns []column        `json:"columns,omitempty"`
	Rows    json.RawMessage `json:"rows,omitempty"`
	// Batch stands in for Rows when the client asks for encoding=batch, so that no value passes through JSON.
	Batch    []byte       `json:"batch,omitempty"`
	Note     string       `json:"note,omitempty"`
	Error    string       `json:"error,omitempty"`
	Done     bool         `json:"done,omitempty"`
	Counters *status.Rows `json:"counters,omitempty"`
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// eventStream writes a query's output as JSON lines.
type eventStream struct {
	w       http.ResponseWriter
	binary  bool
	started bool
	encoder format.Encoder
}

func newEventStream(c call) *eventStream {
	return &eventStream{w: c.w, binary: c.URL.Query().Get("encoding") == "batch"}
}

func (s *eventStream) send(e event) error {
	if !s.started {
		s.w.Header().Set("Content-Type", "application/x-ndjson")
		s.started = true
	}
	if err := json.NewEncoder(s.w).Encode(e); err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

func (s *eventStream) Columns(schema batch.Schema) error {
	s.encoder = format.NewEncoder("json", schema)
	var columns []column
	for _, field := range schema {
		columns = append(columns, column{field.Name, field.Type.String()})
	}
	return s.send(event{Columns: columns})
}

func (s *eventStream) Rows(rows *batch.Batch) error {
	if s.binary {
		var w wire.Writer
		rows.Encode(&w)
		return s.send(event{Batch: w.Data})
	}
	lines := bytes.TrimSuffix(s.encoder.Append([]byte{'['}, rows), []byte{'\n'})
	return s.send(event{Rows: append(bytes.ReplaceAll(lines, []byte{'\n'}, []byte{','}), ']')})
}

func (s *eventStream) Note(text string) error { return s.send(event{Note: text}) }

// end finishes the stream, or returns the error if the stream has not begun.
func (s *eventStream) end(counters *status.Rows, err error) error {
	last := event{Done: err == nil, Counters: counters}
	if err != nil && !s.started {
		return err
	} else if err != nil {
		last.Error = err.Error()
	}
	_ = s.send(last)
	return nil
}

// readEvents hands a stream to output, and returns the counters from its last line.
func readEvents(body io.Reader, output node.Output) (*status.Rows, error) {
	var schema batch.Schema
	for decoder := json.NewDecoder(body); ; {
		var e event
		err := decoder.Decode(&e)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the node stopped answering: %w", err)
		case e.Error != "":
			return e.Counters, errors.New(e.Error)
		case e.Done:
			return e.Counters, nil
		case e.Note != "":
			err = output.Note(e.Note)
		case e.Columns != nil:
			schema = schemaOf(e.Columns)
			err = output.Columns(schema)
		case e.Batch != nil:
			var rows *batch.Batch
			if rows, err = batch.Decode(&wire.Reader{Data: e.Batch}); err == nil && !rows.Fits(schema) {
				err = wire.ErrCorrupt
			} else if err == nil {
				err = output.Rows(rows)
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

func schemaOf(columns []column) batch.Schema {
	schema := make(batch.Schema, len(columns))
	for i, c := range columns {
		schema[i].Name = c.Name
		for t := batch.Boolean; t <= batch.HugeInt; t++ {
			if t.String() == c.Type {
				schema[i].Type = t
			}
		}
	}
	return schema
}
