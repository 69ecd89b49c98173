package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
)

// maxOverlap is the most windows of a HOP that can hold one row.
const maxOverlap = 100_000

// openWindows is a HOP or a SESSION whose work is left to the GROUP BY that follows it. A HOP can do without; its rows
// are then repeated for each window.
type openWindows struct {
	syntax *sql.TableCall
	start  int // the column of window_start; window_end is the next
	hop    *operator.Window
	// For a SESSION:
	time int
	gap  int64
}

func (w *openWindows) readBy(e *expr.Expr) bool {
	return slices.ContainsFunc(e.Columns(), func(i int) bool { return i == w.start || i == w.start+1 })
}

// determines reports whether an expression is computed from the bounds and nothing else.
func (w *openWindows) determines(e *expr.Expr) bool {
	_, bare := e.Column()
	columns := e.Columns()
	return !bare && len(columns) > 0 && columns[0] >= w.start && columns[len(columns)-1] <= w.start+1
}

func (r *relation) openSession() bool { return r.windows != nil && r.windows.hop == nil }

func (c *compiler) sessionMisused(at sql.Node) {
	c.fail(at, "a session's bounds are known only once its rows are grouped; "+
		"write FROM SESSION(...) GROUP BY window_start, window_end and its keys, and use the bounds after that")
}

// planOperand plans a table that a join or a window function takes in.
func (c *compiler) planOperand(table sql.Table, ctes *scope, where *conditions) *relation {
	r := c.planTable(table, ctes, where)
	if r.openSession() {
		c.sessionMisused(table)
	}
	r.windows = nil
	return r
}

func (c *compiler) planTableCall(call *sql.TableCall, ctes *scope) (r *relation) {
	switch name := strings.ToLower(call.Name); {
	case name == "program" || name == "operator":
		r = c.planOutside(call, ctes)
	case strings.HasPrefix(name, "read_"):
		c.fail(call, "there is no %s; write the path alone, as in FROM 'data.csv', or CREATE SOURCE to give options", call.Name)
	case !slices.Contains([]string{"tumble", "hop", "session", "rejected", "late"}, name):
		c.fail(call, "unknown table function %s%s", call.Name,
			spec.Hint(call.Name, []string{"TUMBLE", "HOP", "SESSION", "REJECTED", "LATE", "PROGRAM", "OPERATOR"}))
	case len(call.Columns) > 0:
		c.fail(call.Columns[0].Name, "%s takes no list of columns", strings.ToUpper(name))
	case len(call.Args) > 0 && (name == "rejected" || name == "late"):
		c.fail(call.Args[0], "%s takes one table, and nothing more", strings.ToUpper(name))
	case name == "rejected":
		r = c.planScan(call.Input, ctes, operator.RejectedRows)
	case name == "late":
		r = c.planLate(call, ctes)
	default:
		r = c.planWindows(call, ctes)
	}
	if call.Alias.Name.Text != "" {
		c.rename(r, "", call.Alias)
	}
	return r
}

// windowArguments checks a call of TUMBLE, HOP or SESSION, and returns its time column and its lengths of time. A
// session's gap is both its slide and its size.
func (c *compiler) windowArguments(call *sql.TableCall, r *relation) (time int, windows operator.Windows) {
	name, lengths := strings.ToUpper(call.Name), []string{"size"}
	switch name {
	case "HOP":
		lengths = []string{"slide", "size"}
	case "SESSION":
		lengths = []string{"gap"}
	}
	if len(call.Args) != 1+len(lengths) {
		c.fail(call, "write %s(table, time column, %s), with each length as in INTERVAL '1 minute'", name, strings.Join(lengths, ", "))
	}
	value := c.binder(r, nil).Bind(call.Args[0])
	if value.Type != batch.Timestamp {
		c.fail(call.Args[0], "%s needs a TIMESTAMP, but this is %s; declare the column as TIMESTAMP in CREATE SOURCE", name, value.Type)
	}
	for i, argument := range call.Args[1:] {
		length := c.constant(argument, batch.Interval)
		windows.Size = length.Ints[0]
		if windows.Size <= 0 || windows.Size > maxSpan {
			c.fail(argument, "the %s must be above zero and at most ten years", lengths[i])
		}
		if i == 0 {
			windows.Slide = windows.Size
		}
	}
	switch {
	case windows.Slide > windows.Size:
		c.fail(call.Args[1], "the slide is longer than the size; HOP takes the slide first")
	case windows.Size/windows.Slide > maxOverlap:
		c.fail(call.Args[1], "each row would be in over %d windows; use a longer slide", maxOverlap)
	}
	return r.place(value)[0], windows
}

func (c *compiler) planWindows(call *sql.TableCall, ctes *scope) *relation {
	r := c.planOperand(call.Input, ctes, nil)
	time, windows := c.windowArguments(call, r)
	t, name := r.columns[time].time, sql.Format(call.Args[0])
	if !t.bounded() && r.endless {
		c.fail(call.Args[0], "windows over an endless source need a watermark on their time, or they never close; %s", watermarkFix(r, name))
	}
	bounds := r.makeRoomForBounds()
	open := &openWindows{syntax: call, start: len(r.columns), time: time, gap: windows.Size}
	if strings.EqualFold(call.Name, "session") {
		bounds[0].lineage.time = true
		t.enforce(operator.InOrder())
		r.add(operator.Placeable{Time: time, Gap: open.gap})
		r.project(slices.Concat(r.columns, bounds), append(r.refs(), expr.Null(batch.Timestamp), expr.Null(batch.Timestamp)))
		r.windows = open
		c.biased(call, "sessions, which it splits")
		return r
	}
	t.enforce(windows)
	// The last time that a window can hold is short of its end by a step common to both.
	starts := windowStarts(t, windows.Size-operator.GCD(t.clock(time).Step, windows.Slide, windows.Size), windows.Slide)
	bounds[0].time, bounds[1].time = eventTime{starts, 0}, eventTime{starts, windows.Size}
	bounds[0].lineage, bounds[1].lineage = lineage{time: true, windows: windows}, lineage{time: true, windows: windows}
	step := &operator.Window{Windows: windows, Time: time, Text: fmt.Sprintf("windows of %s on %s", spanText(windows.Size), name)}
	r.add(step, bounds...)
	if windows.Slide < windows.Size {
		step.Text += ", one every " + spanText(windows.Slide)
		open.hop, r.windows = step, open
	}
	return r
}

func watermarkFix(r *relation, name string) string {
	for _, col := range r.columns {
		if col.time.bounded() && col.Name != "" {
			return "use the column " + col.Name
		}
	}
	return fmt.Sprintf("add WATERMARK FOR %s AS %[1]s - INTERVAL '5 seconds' to the columns of a CREATE SOURCE", name)
}

// makeRoomForBounds returns the columns window_start and window_end, having unnamed those of an earlier window.
func (r *relation) makeRoomForBounds() []column {
	bounds := columnsOf(batch.Schema{{Name: "window_start", Type: batch.Timestamp}, {Name: "window_end", Type: batch.Timestamp}})
	r.columns = slices.Clone(r.columns)
	for b := range bounds {
		bounds[b].Table = r.columns[0].Table
		for i, col := range r.columns {
			if strings.EqualFold(col.Name, bounds[b].Name) {
				r.columns[i].Name, r.columns[i].Hidden = "", true
			}
		}
	}
	return bounds
}

// planLate plans LATE(source), the rows below the watermark, or LATE(window function), the rows that it would drop.
func (c *compiler) planLate(call *sql.TableCall, ctes *scope) *relation {
	table, rule := call.Input, operator.InOrder()
	inner, windowed := table.(*sql.TableCall)
	if windowed {
		if !slices.Contains([]string{"tumble", "hop", "session"}, strings.ToLower(inner.Name)) {
			c.fail(inner, "LATE takes a source, or a TUMBLE, HOP or SESSION of one")
		}
		table = inner.Input
	}
	r := c.planScan(table, ctes, operator.LateRows)
	scan := r.branches[0].Scan
	if scan.Time < 0 {
		c.fail(table, "a source with no WATERMARK has no late rows")
	}
	if windowed {
		time, windows := c.windowArguments(inner, r)
		if time != scan.Time {
			c.fail(inner.Args[0], "rows are late only by the column that has the WATERMARK, %s", r.columns[scan.Time].Name)
		}
		if !strings.EqualFold(inner.Name, "session") {
			rule = windows
		}
	}
	scan.Rules = []operator.Windows{rule}
	return r
}
