package protocol

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

// codec writes fields to w, or reads them from r if that is set. So a format lists its fields once, for both directions.
type codec struct {
	w *wire.Writer
	r *wire.Reader
}

func code[T any](c codec, fields []*T, write func(*wire.Writer, T), read func(*wire.Reader) T) {
	for _, field := range fields {
		if c.r != nil {
			*field = read(c.r)
		} else {
			write(c.w, *field)
		}
	}
}

func (c codec) uints(fields ...*uint64) { code(c, fields, (*wire.Writer).Uint, (*wire.Reader).Uint) }
func (c codec) ints(fields ...*int64)   { code(c, fields, (*wire.Writer).Int, (*wire.Reader).Int) }
func (c codec) bools(fields ...*bool)   { code(c, fields, (*wire.Writer).Bool, (*wire.Reader).Bool) }
func (c codec) bytes(fields ...*[]byte) { code(c, fields, (*wire.Writer).Bytes, (*wire.Reader).Bytes) }
func (c codec) texts(fields ...*string) { code(c, fields, (*wire.Writer).Text, (*wire.Reader).Text) }
func (c codec) times(fields ...*int64)  { code(c, fields, WriteTime, ReadTime) }

func (c codec) seconds(t *time.Time) {
	if c.r != nil {
		*t = time.Unix(c.r.Int(), 0).UTC()
	} else {
		c.w.Int(t.Unix())
	}
}

// has codes whether an optional part follows, and returns that.
func (c codec) has(present bool) bool {
	c.bools(&present)
	return present
}

func list[T any](c codec, items *[]T, item func(*T)) {
	if c.r == nil {
		c.w.Count(len(*items))
	} else if n := c.r.Count(); n > 0 {
		*items = make([]T, n)
	}
	for i := range *items {
		item(&(*items)[i])
	}
}

func (c codec) notes(notes *[]string) { list(c, notes, func(note *string) { c.texts(note) }) }

// through codes the last frame of each source.
func (c codec) through(seqs *map[string]uint64) {
	ids := slices.Sorted(maps.Keys(*seqs))
	list(c, &ids, func(id *string) {
		if c.texts(id); c.r == nil {
			c.w.Uint((*seqs)[*id])
		} else if *seqs == nil {
			*seqs = map[string]uint64{*id: c.r.Uint()}
		} else {
			(*seqs)[*id] = c.r.Uint()
		}
	})
}

// json is for the rare parts.
func (c codec) json(field any) {
	if c.r == nil {
		encoded, _ := json.Marshal(field) // they hold nothing that JSON cannot
		c.w.Bytes(encoded)
	} else if json.Unmarshal(c.r.Bytes(), field) != nil {
		c.r.Fail()
	}
}

func encode(fields func(codec)) []byte {
	var w wire.Writer
	fields(codec{w: &w})
	return w.Data
}

func decode(data []byte, fields func(codec)) error {
	r := wire.Reader{Data: data}
	fields(codec{r: &r})
	return r.Err()
}
