package apply

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
)

// difference lists what only the old definition has after "- ", and what only the new one has after "+ ".
func difference(old, next *deploy.Definition) (lines []string) {
	before, after := describe(old), describe(next)
	for _, line := range before {
		if !slices.Contains(after, line) {
			lines = append(lines, "- "+line)
		}
	}
	for _, line := range after {
		if !slices.Contains(before, line) {
			lines = append(lines, "+ "+line)
		}
	}
	return lines
}

// describe gives a line to each part of a definition that a script can change.
func describe(d *deploy.Definition) (lines []string) {
	option := func(key string, value any) {
		if text := fmt.Sprint(value); text != "" && text != "0s" {
			lines = append(lines, fmt.Sprintf("%s = '%s'", key, text))
		}
	}
	var options spec.Options
	switch {
	case d.Source != nil:
		for _, column := range d.Source.Columns {
			lines = append(lines, column.Name+" "+column.Type.String())
		}
		for _, column := range d.Source.Derived {
			if !column.Hidden() {
				lines = append(lines, column.Name+" AS "+column.Expression)
			}
		}
		if w := d.Source.Watermark; w != nil {
			lines = append(lines, fmt.Sprintf("WATERMARK FOR %s, with an allowance of %s", w.Column, w.Allowance))
		}
		option("nodes", d.Source.Nodes)
		options = d.Source.Options
	case d.Sink != nil:
		option("node", d.Sink.Node)
		option("nodes", d.Sink.Nodes)
		options = d.Sink.Options
	case d.View != nil:
		lines = append(lines, d.View.String())
	case d.Query != nil:
		q := d.Query.Definition
		if q.Sink != nil {
			lines = append(lines, "INTO "+q.Sink.Name)
		}
		o := q.Options
		options = spec.Options{"utility": o.Utility, "overload": o.Overload, "recovery": o.Recovery, "within": string(o.Within)}
		option("nodes", o.Nodes)
		option("weight", o.Weight)
		option("max_wait", o.MaxWait)
		lines = append(lines, q.Select)
		for _, view := range q.Views {
			lines = append(lines, view.String())
		}
		for _, table := range q.Tables {
			lines = append(lines, fmt.Sprintf("the lookup table %s, with checksum %.8s", table.Source.Name, cmp.Or(table.Hash, plan.HashOf(table.Rows))))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		option(key, options[key])
	}
	return lines
}
