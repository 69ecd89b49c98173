// Package sqltest runs a user's script on sample files, and compares its results with the expected ones.
package sqltest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const expectedSuffix = ".expected.jsonl"

// Outcome is how one query fared. Notes describe the input's bad rows, if the results differ.
type Outcome struct {
	Query              string
	Differences, Notes []string
}

// Run runs a script on the files in a folder, which is under the config's BaseDir.
func Run(ctx context.Context, config cluster.Config, script apply.Script, folder string) ([]Outcome, error) {
	entries, err := os.ReadDir(filepath.Join(config.BaseDir, folder))
	if err != nil {
		return nil, err
	}
	s := samples{folder: folder}
	for _, entry := range entries {
		s.names = append(s.names, entry.Name())
	}
	var mu sync.Mutex
	results := map[string]*batch.Batch{}
	schemas := map[string]batch.Schema{}
	config.Overlay = emulate.Single("local")
	config.Print = func(query string, schema batch.Schema) func(*batch.Batch) error {
		mu.Lock()
		defer mu.Unlock()
		all := batch.New(schema)
		results[query], schemas[query] = all, schema
		return func(rows *batch.Batch) error {
			all.Append(rows)
			return nil
		}
	}
	nodes, err := cluster.Start(config)
	if err != nil {
		return nil, err
	}
	document, err := nodes.Run(ctx, script, cluster.RunOptions{Inputs: s.substitute, Abandon: true})
	if nodes.Close(); err != nil {
		return nil, err
	}
	var outcomes []Outcome
	for _, q := range document.Queries {
		name := s.take(q.Name + expectedSuffix)
		outcome := Outcome{Query: q.Name, Differences: compare(filepath.Join(config.BaseDir, folder, name), results[q.Name], schemas[q.Name])}
		if len(outcome.Differences) > 0 {
			outcome.Notes = q.Problems
		}
		outcomes = append(outcomes, outcome)
	}
	for _, name := range s.names {
		if query, unused := strings.CutSuffix(name, expectedSuffix); unused {
			outcomes = append(outcomes, Outcome{Query: query, Differences: []string{"the script has no query of this name"}})
		}
	}
	return outcomes, nil
}

// samples is the files of one test.
type samples struct {
	folder string
	names  []string
}

// take returns a name as the folder spells it, and forgets it.
func (s *samples) take(name string) string {
	if i := slices.IndexFunc(s.names, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
		name = s.names[i]
		s.names = slices.Delete(s.names, i, i+1)
	}
	return name
}

// substitute has a source read its sample. One that has none may read a file beside the script, as a lookup table does.
func (s *samples) substitute(source spec.Source) (spec.Source, error) {
	if _, err := connectors.CheckSource(source, reader.Defaults{Follow: true}); err != nil {
		return source, err
	}
	i := slices.IndexFunc(s.names, func(name string) bool {
		stem, _, _ := strings.Cut(name, ".")
		return strings.EqualFold(stem, source.Name) && !strings.HasSuffix(name, expectedSuffix)
	})
	source.Nodes = ""
	if path := source.Options["path"]; i < 0 && filepath.IsLocal(path) && path != "-" && !strings.Contains(path, spec.EachNode) {
		return source, nil
	} else if i < 0 {
		return source, fmt.Errorf("it has no sample: put its rows in a file such as %s", filepath.Join(s.folder, source.Name+".jsonl"))
	}
	options := source.Options.Reader()
	format.Read(options)
	stem, _, _ := strings.Cut(s.names[i], ".")
	source.Options = options.Asked()
	// Rows are easier to type as a table than as what a device sends.
	if source.Options["format"] == "json" && slices.Contains([]string{"csv", "tsv"}, format.ByExtension(s.names[i])) {
		delete(source.Options, "format")
	}
	source.Options["connector"], source.Options["path"] = "file", filepath.Join(s.folder, stem+".*")
	return source, nil
}
