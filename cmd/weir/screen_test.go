package main

import (
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/batch"
)

func TestATableHasItsTitleThoughTheOtherQueryHasNotStarted(t *testing.T) {
	for text, titled := range map[string]bool{
		"SELECT a FROM t":                                           false,
		"SELECT a FROM t; SELECT b FROM t":                          true,
		"SELECT a FROM t; CREATE QUERY q AS SELECT b FROM t":        true,
		"SELECT a FROM t; CREATE QUERY q INTO s AS SELECT b FROM t": false,
	} {
		var out strings.Builder
		s := newScreen(console{stdout: &out}, outputFlag{"table"})
		s.several = printingQueries(apply.Script{Text: text}) > 1
		if err := s.printQuery("main", nil)(new(batch.Batch)); err != nil || strings.Contains(out.String(), "main:") != titled {
			t.Errorf("%s: printed %q, %v", text, &out, err)
		}
	}
}
