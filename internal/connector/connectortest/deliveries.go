package connectortest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func SinkOf(pairs ...string) spec.Sink {
	sink := spec.Sink{Name: "out", Options: spec.Options{}}
	for pair := range slices.Chunk(pairs, 2) {
		sink.Options[pair[0]] = pair[1]
	}
	return sink
}

func TextSchema() batch.Schema { return batch.Schema{{Name: "v", Type: batch.Text}} }

// DeliveryOf has a batch for each list of words.
func DeliveryOf(id string, batches ...string) connector.Delivery {
	return connector.Delivery{ID: id, Batches: func(yield func(*batch.Batch, error) bool) {
		for _, words := range batches {
			rows := batch.New(TextSchema())
			for word := range strings.FieldsSeq(words) {
				rows.Columns[0].AppendString(word)
				rows.Len++
			}
			if !yield(rows, nil) {
				return
			}
		}
	}}
}

func HostWith(secrets map[string]string) *connector.Host {
	return &connector.Host{Secret: func(name string) (string, error) {
		if value, ok := secrets[name]; ok {
			return value, nil
		}
		return "", fmt.Errorf("no secret %s", name)
	}}
}

// Noise returns different words that hardly compress.
func Noise(count, size int) []string {
	random, words := rand.New(rand.NewPCG(1, uint64(size))), make([]string, count)
	for i := range words {
		word := make([]byte, size)
		for k := range word {
			word[k] = 'a' + byte(random.IntN(26))
		}
		words[i] = string(word)
	}
	return words
}

// Attempts writes one delivery as a sink's task does, and keeps the last report.
type Attempts struct {
	*testing.T
	connector.Delivery
	Last connector.Progress
}

func AttemptsAt(t *testing.T, d connector.Delivery) *Attempts {
	tr := &Attempts{T: t, Delivery: d}
	tr.Report = func(p connector.Progress) { tr.Last = p }
	return tr
}

func (tr *Attempts) Try(s connector.Sink, succeeds bool, taken, repeated int64) error {
	tr.Helper()
	err := s.Write(tr.Context(), tr.Delivery)
	tr.Again = true
	if (err == nil) != succeeds || tr.Last.Taken != taken || tr.Last.Repeated != repeated {
		tr.Fatalf("got %+v and the error %v, want %d taken and %d repeated", tr.Last, err, taken, repeated)
	}
	return err
}

func OpenSink(t *testing.T, host *connector.Host, pairs ...string) connector.Sink {
	t.Helper()
	s, err := connectors.OpenSink(host, SinkOf(pairs...), TextSchema())
	Must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}
