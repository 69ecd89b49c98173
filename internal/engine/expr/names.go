package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Column is a column that an expression may name. One with no Name cannot be named.
type Column struct {
	Table, Name string
	Type        batch.Type
	// Shape is that of the expression that made the column, so that a list or a date is still one after a subquery.
	Shape Shape
	// Hidden columns give way to others of the same name.
	Hidden bool
}

// Knows reports whether a name starts with one of the binder's columns.
func (b *Binder) Knows(name *sql.Name) bool {
	found, _ := b.find(name.Parts)
	return len(found) > 0
}

// find returns the columns that a name may start with, and the parts of it that are left.
func (b *Binder) find(parts []string) (found []int, fields []string) {
	if len(parts) > 1 {
		found = b.matching(parts[0], parts[1])
		if len(found) > 0 {
			return found, parts[2:]
		}
	}
	return b.matching("", parts[0]), parts[1:]
}

func (b *Binder) matching(table, name string) []int {
	var visible, hidden []int
	for i, c := range b.Columns {
		switch {
		case !strings.EqualFold(c.Name, name), table != "" && !strings.EqualFold(c.Table, table):
		case c.Hidden:
			hidden = append(hidden, i)
		default:
			visible = append(visible, i)
		}
	}
	if len(visible) > 0 {
		return visible
	}
	return hidden
}

func (b *Binder) name(node *sql.Name) *Expr {
	found, fields := b.find(node.Parts)
	if len(found) == 0 {
		sql.Check(b.unknownColumn(node.Parts))
	}
	first := b.Columns[found[0]]
	if len(found) > 1 {
		name, second := sql.QuoteName(first.Name), b.Columns[found[1]]
		if first.Table == "" || second.Table == "" || strings.EqualFold(first.Table, second.Table) {
			fail("more than one column is named %s; give them or their tables different names with AS", name)
		}
		fail("%s is ambiguous; write %s.%[1]s or %[3]s.%[1]s", name, sql.QuoteName(first.Table), sql.QuoteName(second.Table))
	}
	e := Ref(found[0], first.Type).Shaped(first.Shape)
	for _, key := range fields {
		if e.Type != json {
			fail("%s is %s, and only JSON has fields; if it holds JSON, write %[1]s->>%[3]s", sql.QuoteName(first.Name), e.Type, sql.QuoteText(key))
		}
		e = fieldOf(e, constText(key))
	}
	return e
}

func (b *Binder) unknownColumn(parts []string) error {
	names := slices.Clone(b.Aliases)
	var tables, ofTable []string
	for _, c := range b.Columns {
		if c.Name == "" {
			continue
		}
		names = append(names, c.Name)
		if c.Table != "" {
			tables = append(tables, c.Table)
		}
		if strings.EqualFold(c.Table, parts[0]) {
			ofTable = append(ofTable, c.Name)
		}
	}
	name, whole := sql.QuoteName(parts[0]), strings.Join(parts, ".")
	switch {
	case len(parts) == 1 && unrepeatable(strings.ToLower(name)) != nil:
		return unrepeatable(strings.ToLower(name))
	case len(parts) == 1 && len(names) == 0:
		return fmt.Errorf("unknown column %s; there are no columns here, and text is written in single quotes", name)
	case len(parts) == 1:
		return errors.New("unknown column " + name + columnHint(parts[0], names))
	case len(b.matching("", whole)) > 0:
		return fmt.Errorf("unknown table %s; did you mean the column %s?", name, sql.QuoteName(whole))
	case len(ofTable) > 0:
		return errors.New(name + " has no column " + sql.QuoteName(parts[1]) + columnHint(parts[1], ofTable))
	}
	return errors.New("unknown table or column " + name + columnHint(parts[0], append(tables, names...)))
}

// columnHint suggests names as they must be typed.
func columnHint(word string, names []string) string {
	if closest, ok := spec.Closest(word, names); ok {
		return "; did you mean " + sql.QuoteName(closest) + "?"
	}
	return spec.Hint("", xslices.Map(names, sql.QuoteName))
}

// aggregates are computed by the planner's operators. They are listed here to explain one that is out of place.
const aggregates = "count sum avg mean min max stddev stddev_samp stddev_pop variance var_samp var_pop arg_min arg_max min_by " +
	"max_by any_value bool_and bool_or count_if approx_count_distinct approx_quantile approx_top_k corr regr_slope " +
	"list array_agg string_agg group_concat listagg histogram median quantile quantile_cont quantile_disc"

// checkScalar refuses a call that is not of a scalar function.
func checkScalar(node *sql.Call) {
	switch name := node.Name; {
	case node.Over != nil:
		fail("OVER cannot be used here; rank rows with QUALIFY row_number() OVER (PARTITION BY ... ORDER BY ...) <= n")
	case slices.Contains(strings.Fields(aggregates), name):
		fail("the aggregate %s cannot be used here; it belongs in a select list or HAVING, and not inside another aggregate", name)
	case !IsFunction(name):
		sql.Check(unknownFunction(name))
	case node.Star || node.Distinct || node.Filter != nil || node.OrderBy != nil:
		fail("%s is not an aggregate, so it takes no *, DISTINCT, ORDER BY or FILTER", name)
	}
}

// unrepeatable refuses what would give another answer on another node, or in a replay.
func unrepeatable(name string) error {
	switch name {
	case "now", "today", "current_timestamp", "current_date", "current_time", "localtime", "localtimestamp",
		"get_current_timestamp", "transaction_timestamp", "proctime":
		return fmt.Errorf("%s is not available, because a replay must give the same answer; use the row's own time, or window_end", name)
	case "random", "rand", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "setseed", "nextval":
		return fmt.Errorf("%s is not available, because a replay must give the same answer; derive it from the row, as in hash(id) %% 100 or md5(id)", name)
	}
	return nil
}

// IsFunction reports whether a scalar function has this name.
func IsFunction(name string) bool {
	_, special := specialForms[name]
	return special || functions()[name] != nil && !isOperator(name)
}

func unknownFunction(name string) error {
	if err := unrepeatable(name); err != nil {
		return err
	}
	var hint string
	switch name {
	case "unnest":
		return errors.New("unnest cannot be used here; put it in FROM, as in FROM t, unnest(t.tags) AS u (tag)")
	case "row_number", "rank", "dense_rank":
		return fmt.Errorf("%s needs OVER (PARTITION BY ... ORDER BY ...)", name)
	case "percentile_cont", "percentile_disc", "percentile":
		hint = "; use quantile_cont(value, 0.5) or quantile_disc(value, 0.5)"
	case "first", "last", "first_value", "last_value":
		hint = "; rows from many nodes have no order of their own, so use arg_min(value, time) or arg_max(value, time)"
	case "any":
		hint = "; to search a list, use list_contains(list, value)"
	case "mode":
		hint = "; use approx_top_k(value, 1)[1]"
	case "covar_pop", "covar_samp":
		hint = "; the covariance is regr_slope(y, x) times var_pop(x) or var_samp(x)"
	case "timezone":
		hint = "; use convert_tz(time, 'UTC', 'Asia/Tokyo')"
	case "date_format", "to_char":
		hint = "; use strftime(time, '%Y-%m-%d')"
	case "tumble", "hop", "session", "tumble_start", "tumble_end":
		hint = "; write FROM TUMBLE(t, time, INTERVAL '1 minute'), and GROUP BY window_start"
	default:
		hint = spec.Hint(name, append(strings.Fields(aggregates), functionNames()...))
	}
	return errors.New("unknown function " + sql.QuoteName(name) + hint)
}
