package operator

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// A registered aggregate's partial and final values start with one of these. A failure travels like any other state,
// so it spoils its own group and no more.
const (
	soundMark  = 0
	failedMark = 1
)

// Registered returns the aggregate that is registered under a name. A [Result] step must follow its stage.
func Registered(name string, args []batch.Type, outside *Outside) aggregate.Function {
	return aggregate.Function{
		Key: fmt.Sprintf("registered %s%v", name, args), Args: args, Result: batch.Blob, Biased: true,
		New: func() aggregate.State { return &registeredState{name: name, outside: outside} },
	}
}

type registeredState struct {
	name    string
	outside *Outside
	// A failed group's state is the reason.
	states [][]byte
	failed []bool
	bytes  int
}

func (s *registeredState) Size() int { return s.bytes + 25*len(s.states) }

func (s *registeredState) Grow(groups int) {
	s.states, s.failed = keys.Extend(s.states, groups), keys.Extend(s.failed, groups)
}

func (s *registeredState) call(state []byte, step func(extension.Aggregate, []byte) ([]byte, error)) (next []byte, err error) {
	code, ok := s.outside.Aggregates[s.name]
	if !ok {
		return nil, errMissing
	}
	err = extension.Guard(func() (err error) {
		next, err = step(code, state)
		return err
	})
	return next, err
}

func (s *registeredState) update(group int32, step func(extension.Aggregate, []byte) ([]byte, error)) {
	if s.failed[group] {
		return
	}
	state, err := s.call(s.states[group], step)
	if err != nil {
		state, s.failed[group] = []byte(err.Error()), true
	}
	s.bytes += len(state) - len(s.states[group])
	// The result may be part of an argument, or shared with another group, unless it is the state changed in place.
	if old := s.states[group]; len(state) == 0 || len(old) == 0 || &state[0] != &old[0] {
		state = append(old[:0], state...)
	}
	s.states[group] = state
}

// valueField wraps a lone value, since the JSON format deals in objects.
const valueField = `{"v":`

func (s *registeredState) Add(groups []int32, args []batch.Column, _ []int64) {
	lines := make([][][]byte, len(args))
	for i := range args {
		schema := batch.Schema{{Name: "v", Type: args[i].Type}}
		lines[i] = splitLines(encodeJSON(schema, &batch.Batch{Len: len(groups), Columns: args[i : i+1]}))
	}
	values := make([]json.RawMessage, len(args))
	add := func(code extension.Aggregate, state []byte) ([]byte, error) { return code.Add(state, values) }
	for row, group := range groups {
		for i := range values {
			values[i] = slices.Clip(lines[i][row][len(valueField) : len(lines[i][row])-1])
		}
		s.update(group, add)
	}
}

func (s *registeredState) Merge(groups []int32, partial []batch.Column) error {
	for row, group := range groups {
		marked := partial[0].At(row)
		if len(marked) == 0 {
			return wire.ErrCorrupt
		}
		s.update(group, func(code extension.Aggregate, state []byte) ([]byte, error) {
			switch other := marked[1:]; {
			case marked[0] == failedMark:
				return nil, errors.New(string(other))
			case len(other) == 0:
				return state, nil
			case len(state) == 0:
				return other, nil
			default:
				return code.Merge(state, bytes.Clone(other))
			}
		})
	}
	return nil
}

func appendMarked(out *batch.Column, failed bool, value []byte) {
	out.Bytes = append(out.Bytes, soundMark)
	if failed {
		out.Bytes[len(out.Bytes)-1] = failedMark
	}
	out.AppendBytes(value)
}

func (s *registeredState) Partial(groups []int32) []batch.Column {
	out := batch.Column{Type: batch.Blob}
	for _, group := range groups {
		appendMarked(&out, s.failed[group], s.states[group])
	}
	return []batch.Column{out}
}

func (s *registeredState) Final(groups []int32) batch.Column {
	out := batch.Column{Type: batch.Blob}
	for _, group := range groups {
		value, failed := s.states[group], s.failed[group]
		if !failed {
			var err error
			value, err = s.call(value, func(code extension.Aggregate, state []byte) ([]byte, error) { return code.Final(state) })
			failed = err != nil
			if failed {
				value = []byte(err.Error())
			}
		}
		appendMarked(&out, failed, value)
	}
	return out
}

// Result turns a column of a registered aggregate's final values into their type, and drops the groups that failed.
type Result struct {
	Name   string
	Column int
	Type   batch.Type
}

func (s Result) define(in meaning) meaning {
	out := in.after("result %q as %s", in.of(s.Column), s.Type)
	out.columns[s.Column] = out.rows + ".result"
	return out
}

func (s Result) text() string                       { return "" }
func (s Result) prune(needed []bool) (Step, []bool) { return s, with(needed, s.Column) }

func (s Result) apply(p *pass, in flow, next func(flow) error) error {
	schema := batch.Schema{{Name: "v", Type: s.Type}}
	made, decoder := batch.Chunk{Rows: batch.New(schema)}, newJSONDecoder(schema)
	var kept []int32
	var object []byte
	for row := range in.Len {
		marked := in.Columns[s.Column].At(row)
		reason := string(marked[1:])
		switch value := marked[1:]; {
		case marked[0] == failedMark:
		case len(value) == 0:
			made.Rows.Columns[0].AppendNull()
			made.Rows.Len++
		case !json.Valid(value):
			reason = "its result is not JSON"
		default:
			object = append(append(append(object[:0], valueField...), value...), '}')
			decoder.DecodeMessage(&made, object, time.Time{})
			if len(made.Rejects) > 0 {
				reason, made.Rejects = fmt.Sprintf("its result is not a %s: %s", s.Type, made.Rejects[0].Reason), nil
			}
		}
		if made.Rows.Len > len(kept) {
			kept = append(kept, int32(row))
		} else {
			p.fail(in, row, fmt.Sprintf("the aggregate %s fails for a group: %s", s.Name, format.Visible(reason)))
		}
	}
	out := in.take(kept, all(len(in.Columns)))
	out.Columns[s.Column] = made.Rows.Columns[0]
	return next(out)
}
