package operator

import (
	"fmt"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// Snapshots and shared results are stored under hashes of a graph's key. So each part of a key is spelled out, and a
// field that is added to a struct changes no key until it is written here, for the queries that use it.

func listKey[T any](items []T, key func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = key(item)
	}
	return "[" + strings.Join(spelled, " ") + "]"
}

func windowsKey(w Windows) string { return fmt.Sprintf("{%d %d}", w.Slide, w.Size) }

func scanKey(s *Scan) string {
	return fmt.Sprintf("{%d %d %d %d %s %t %t}", s.Input, s.Kind, s.Width, s.Time, listKey(s.Rules, windowsKey), s.Sampled, s.ByKey)
}

func inletKey(in *inlet) string {
	c := in.clock
	return fmt.Sprintf("{%d %d %d %d %d} {%d %t}", c.Column, c.Lag, c.Early, c.Step, c.Offset, in.types, in.needed)
}

func orderKey(o keys.Order) string {
	return fmt.Sprintf("{%d %t %t}", o.Column, o.Descending, o.NullsFirst)
}

func exchangeKey(e Exchange) string {
	field := func(f batch.Field) string { return fmt.Sprintf("{%s %s}", f.Name, f.Type) }
	return fmt.Sprintf("{%d %s %s}", e.Sent, listKey(e.Takes, field), listKey(e.Gives, field))
}
