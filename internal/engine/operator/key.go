package operator

import (
	"fmt"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// A key says what a step computes from columns in given places. Equal stages of a graph are found by their keys, and
// fingerprints, shared results and snapshots of version 1 are stored under hashes of a graph's. So these strings are frozen:
// a field that is added to a struct changes no key until it is written here, for the queries that use it.

func windowsKey(w Windows) string { return fmt.Sprintf("{%d %d}", w.Slide, w.Size) }

func scanKey(s *Scan) string {
	return fmt.Sprintf("{%d %d %d %d %s %t %t}", s.Input, s.Kind, len(s.Columns), s.Time, xslices.Map(s.Rules, windowsKey), s.Sampled, s.ByKey)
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
	return fmt.Sprintf("{%d %s %s}", e.Sent, xslices.Map(e.Takes, field), xslices.Map(e.Gives, field))
}

func (s Filter) key() string { return "filter " + s.Condition.Key() }

func (s Project) key() string {
	var key strings.Builder
	for i, e := range s.Columns {
		if s.needed[i] {
			fmt.Fprintf(&key, " %d=%s", i, e.Key())
		}
	}
	return "project" + key.String()
}

func (s Unnest) key() string { return fmt.Sprint("unnest ", s.Column) }

func (Arrival) key() string { return "arrival" }

func (s *Window) key() string {
	return fmt.Sprintf("window %s %d %t", windowsKey(s.Windows), s.Time, s.Panes)
}

func (s Placeable) key() string { return fmt.Sprint("placeable ", s.Time, s.Gap) }

func (s SampleKeys) key() string { return fmt.Sprint("sample ", s.Keys, s.Rate, s.Weight) }

func (s Lookup) key() string {
	return fmt.Sprintf("lookup %s %v %v %s", s.Table.Digest, s.Keys, s.Outer, conditionKey(s.Condition))
}

func (s Program) key() string {
	return fmt.Sprintf("program %s%s %d %d", s.Name, exchangeKey(s.Exchange), s.Times, s.Carried)
}

func (s Result) key() string { return fmt.Sprint("result ", s.Column, s.Type) }

func (g *Grouping) key() string {
	key := fmt.Sprint("group ", g.Keys)
	for _, call := range g.Calls {
		key += fmt.Sprint(" ", call.Key, call.Args, call.Filter, call.Weight)
	}
	return key
}

func (a *Aggregate) key() string { return a.Grouping.key() + windowsKey(a.Hop) }

func (s *Session) key() string { return fmt.Sprint("session ", s.Grouping.key(), " ", s.Gap) }

func (j *Join) key() string {
	return fmt.Sprint("join ", j.Keys, j.Low, j.High, j.Outer, j.needed, conditionKey(j.Condition))
}

func (r *Rank) key() string {
	return fmt.Sprintf("rank {%d %s %d %d}", r.Partition, xslices.Map(r.Order, orderKey), r.Numbering, r.Keep)
}

func (k *Process) key() string {
	return fmt.Sprintf("keyed %s%s %d", k.Name, exchangeKey(k.Exchange), k.Keys)
}

func conditionKey(condition *expr.Expr) string {
	if condition == nil {
		return ""
	}
	return condition.Key()
}
