package deploy_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
)

func deployment(queries ...*deploy.Query) deploy.Deployment {
	all := deploy.Definitions{}
	for _, q := range queries {
		all[deploy.Key(q.Name)] = &deploy.Definition{Name: q.Name, Query: q}
	}
	return deploy.For(membership.Member{Name: "a"}, all)
}

func ids(d deploy.Deployment) (ids []string) {
	for _, q := range d.Queries {
		ids = append(ids, q.Record.ID)
	}
	return ids
}

func TestANodeGetsTheSourcesThatMatchIt(t *testing.T) {
	all := deploy.Definitions{
		"here":  {Source: &spec.Source{Name: "here", Nodes: "role=pop"}},
		"there": {Source: &spec.Source{Name: "there", Nodes: "role=shop"}},
	}
	d := deploy.For(membership.Member{Name: "a", Labels: map[string]string{"role": "pop"}}, all)
	if len(d.Sources) != 1 || d.Sources[0].Name != "here" {
		t.Errorf("it has %+v", d.Sources)
	}
}

func TestAReplacedQueryStartsAgainRetiredBeforeItsSuccessor(t *testing.T) {
	d := deployment(&deploy.Query{ID: "new", Name: "Q", Previous: &deploy.Query{ID: "old", Name: "Q"}})
	if !slices.Equal(ids(d), []string{"old", "new"}) || !d.Queries[0].Retired || d.Queries[1].Retired {
		t.Fatalf("it runs %q", ids(d))
	}
	removed, changed := d.Diff(deployment(&deploy.Query{ID: "old", Name: "Q"}, &deploy.Query{ID: "gone", Name: "other"}).Queries)
	if !slices.Equal(removed, []string{"gone"}) || !slices.Equal(changed, []string{"old"}) {
		t.Errorf("it removes %q, and restarts %q", removed, changed)
	}
}

func TestOnlyAddingOrRemovingADeadlineRestartsAQuery(t *testing.T) {
	d := deployment(&deploy.Query{ID: "1", Name: "q", Definition: plan.Definition{Options: plan.Options{MaxWait: time.Second, Weight: 7}}})
	for had, restarts := range map[time.Duration]int{0: 1, time.Minute: 0} {
		running := deployment(&deploy.Query{ID: "1", Name: "q", Definition: plan.Definition{Options: plan.Options{MaxWait: had}}})
		if removed, changed := d.Diff(running.Queries); len(removed) > 0 || len(changed) != restarts {
			t.Errorf("with a deadline %v, it removes %q and restarts %q", had, removed, changed)
		}
	}
}

func TestSharedWorkRunsOnceWithTheWeightOfAllItsReaders(t *testing.T) {
	shared := &deploy.Query{ID: "shared"}
	reader := func(id string, weight float64) *deploy.Query {
		return &deploy.Query{ID: id, Name: id, Producer: shared, Cursor: "copy-" + id, Definition: plan.Definition{Options: plan.Options{Weight: weight}}}
	}
	d := deployment(reader("a", 2), reader("b", 3))
	if !slices.Equal(ids(d), []string{"shared", "copy-a", "a", "copy-b", "b"}) || d.Queries[0].Options.Weight != 5 {
		t.Errorf("it runs %q, the first with weight %v", ids(d), d.Queries[0].Options.Weight)
	}
}

func TestADefinitionFromANewerReleaseRemovesNothing(t *testing.T) {
	d := deploy.For(membership.Member{}, deploy.Decode([]catalog.Record{{Name: "q", Value: []byte(`{"version": 99}`)}}))
	removed, changed := d.Diff(deployment(&deploy.Query{ID: "1", Name: "Q", Producer: &deploy.Query{ID: "2", Name: "shared-2"}, Cursor: "3"}).Queries)
	if len(removed)+len(changed) > 0 || !slices.Equal(d.Unreadable, []string{"q"}) {
		t.Errorf("it removes %q and restarts %q, and cannot read %q", removed, changed, d.Unreadable)
	}
}
