package registered_test

import (
	"context"
	"errors"
	"testing"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/extension"
)

func TestRegisteredSinkRepeatsOnlyAfterAPanic(t *testing.T) {
	calls := 0
	host := &connector.Host{Sinks: map[string]extension.Sink{"f": func(context.Context, extension.Delivery) error {
		switch calls++; calls {
		case 1:
			return errors.New("no")
		case 3:
			panic("perhaps")
		}
		return nil
	}}}
	s := connectortest.OpenSink(t, host, "connector", "go", "name", "f")
	for repeated, id := range []string{"error", "panic"} {
		tr := connectortest.AttemptsAt(t, connectortest.DeliveryOf(id, "a"))
		_ = tr.Try(s, false, 0, 0)
		_ = tr.Try(s, true, 1, int64(repeated))
	}
}
