package node

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector/program"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/operator"
)

const (
	// throwawayPatience is how long a node that lasts one run waits for a program that fails on everything.
	throwawayPatience = 2 * time.Second
	// refusalLife outlasts a consumer's pause between attempts.
	refusalLife = 5 * time.Second
)

// attachExtensions lends the node's extensions to the query.
func (in *instance) attachExtensions() {
	set, runners := in.node.config.Extensions, map[string]*program.Runner{}
	for name, command := range set.Programs {
		runners[name] = in.newRunner(name, command)
	}
	in.Plan.Attach(operator.Outside{Aggregates: set.Aggregates, Operators: set.Operators, Pipe: func(name string, lines []byte) (extension.Piped, error) {
		if runners[name] == nil {
			return extension.Piped{}, errors.New("it is not declared on this node")
		}
		return runners[name].Pipe(in.ctx, lines)
	}})
}

func (in *instance) newRunner(name string, command []string) *program.Runner {
	log := in.node.log.With("query", in.Record.Name, "program", name)
	var loggedAt atomic.Int64
	runner := &program.Runner{Command: command, Timeout: program.DefaultTimeout}
	runner.Failed = func(err error) {
		if now := time.Now().Unix(); loggedAt.Swap(now) != now {
			log.Warn("a program has failed, and its batch will be run again", "error", err)
		}
	}
	runner.Stalled = func(err error) {
		if err == nil {
			in.stall.Store(nil)
		} else {
			in.stallOn(fmt.Errorf("the program %s fails whatever its input: %w", name, err), time.Time{})
		}
	}
	if in.node.config.Throwaway {
		runner.Patience = throwawayPatience
	}
	return runner
}

// stall is why a query cannot go on here. It holds until it is cleared, or else until the time given.
type stall struct {
	cause string
	until time.Time
}

func (in *instance) stallOn(cause error, until time.Time) {
	if in.stalled() == "" {
		in.node.log.Error("a query is waiting", "query", in.Record.Name, "error", cause)
	}
	in.stall.Store(&stall{cause.Error(), until})
}

func (in *instance) stalled() string {
	if s := in.stall.Load(); s != nil && (s.until.IsZero() || time.Now().Before(s.until)) {
		return s.cause
	}
	return ""
}

func (in *instance) lacks(needs []extension.Need) error {
	if need, lacks := in.node.config.Extensions.Offers().Lacks(needs); lacks {
		return fmt.Errorf("it has no %s: %s", need, need.Fix())
	}
	return nil
}

// checkHost refuses a free task that calls an extension which is not here. Its consumer asks again until the home has
// moved it.
func (in *instance) checkHost() error {
	err := in.lacks(in.Plan.RootNeeds())
	if err != nil {
		in.stallOn(err, time.Now().Add(refusalLife))
	}
	return err
}

// holdSource keeps a source that lacks an extension from reading. Its input waits for a restart that has it, which is
// better than failing the query for all other nodes.
func (in *instance) holdSource(input int) error {
	needs := deploy.SourceNeeds(in.Plan, input, in.Record.Local())
	if in.Retired {
		// It reads no more, so replacing the query is a way out. It only merges the partial aggregates that it holds.
		needs = slices.DeleteFunc(needs, func(need extension.Need) bool { return need.Kind != extension.AggregateKind })
	}
	if err := in.lacks(needs); err != nil {
		in.stallOn(err, time.Time{})
		<-in.ctx.Done()
	}
	return in.ctx.Err()
}
