package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/sqltest"
)

type testCommand struct {
	Dir string `arg:"" help:"A folder of scripts, each beside a folder of its name."`
	programFlag
}

func (testCommand) Help() string {
	return `Each NAME.sql reads its sources from NAME/SOURCE.*, and the rows of each query are compared, in any order, with
NAME/QUERY.expected.jsonl. It needs no node, writes to no sink, and exits with 1 on a difference.

Examples:
  weir test queries`
}

func (c testCommand) Run(ctx context.Context, out console) error {
	scripts, err := readFolder(c.Dir)
	if err != nil {
		return err
	}
	config := cluster.Config{BaseDir: c.Dir, Version: version()}
	if config.Extensions, err = c.extensions(); err != nil {
		return inputError{err}
	}
	var failed []string
	tested := 0
	for _, script := range scripts {
		folder := strings.TrimSuffix(script.File, filepath.Ext(script.File))
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			fmt.Fprintf(out.stdout, "skip  %s: there is no folder %s\n", format.Visible(script.File), format.Visible(folder))
			continue
		}
		outcomes, err := sqltest.Run(ctx, config, script, filepath.Base(folder))
		if err != nil {
			return err
		}
		for _, outcome := range outcomes {
			name, verdict := format.Visible(filepath.Base(folder)+"/"+outcome.Query), "ok  "
			if len(outcome.Differences) > 0 {
				failed, verdict = append(failed, name), "FAIL"
			}
			fmt.Fprintf(out.stdout, "%s  %s\n", verdict, name)
			for _, line := range append(outcome.Differences, outcome.Notes...) {
				fmt.Fprintf(out.stdout, "      %s\n", format.Visible(line))
			}
			tested++
		}
	}
	if tested == 0 {
		return inputError{errors.New("there is nothing to test: put the input of NAME.sql in a folder NAME beside it")}
	}
	if len(failed) > 0 {
		return fmt.Errorf("not as expected: %s", strings.Join(failed, ", "))
	}
	return nil
}
