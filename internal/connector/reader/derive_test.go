package reader_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// showing gives a source of one text column, v, a first column that a test's query collects.
func showing(expression string, options spec.Options) spec.Source {
	source := spec.Source{
		Name: "s", Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: options,
		Derived: []spec.Derived{{Name: "shown", Type: batch.Text, Expression: expression, Before: "v"}},
	}
	return source.WithHidden(spec.HiddenColumns().Names()...)
}

func TestComputedTimeAndItsRejects(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Host.Labels = func() map[string]string { return map[string]string{"region": "eu"} }
	r.Add("a.log", "10\n"+strings.Repeat("x\n", 7)+"9000000000\n20\n")
	source := showing("concat_ws('/', v, _node, _labels->>'region', ends_with(_file, 'a.log'), _topic, _key, _peer)",
		connectortest.Options("path", "a.log", "format", "lines", "max_future", "1h"))
	source.Derived = append(source.Derived, spec.Derived{Name: "ts", Type: batch.Timestamp, Expression: "to_timestamp(v::BIGINT)"})
	source.Watermark = &spec.Watermark{Column: "ts"}
	q := r.Open(source)
	q.Until("the end", func() bool { return q.Over })
	q.WantValues("10/shop/eu/true 20/shop/eu/true")
	q.WantMarks(batch.MinTime, connectortest.Second(10).UnixNano())
	if !slices.Equal(q.Numbers, []int64{1, 10}) || len(q.Rejects) != 8 {
		t.Fatalf("lines %v, rejects %v", q.Numbers, q.Rejects)
	}
	for i, reject := range q.Rejects {
		text, reason := "x", "ts: CAST('x' AS BIGINT)"
		if i == 7 {
			text, reason = "9000000000", "clock skew"
		}
		if reject.Line != int64(i+2) || reject.Text != text || !strings.HasPrefix(reject.Reason, reason) {
			t.Errorf("reject %d is %+v", i, reject)
		}
	}
}

func TestComputedTimeInARange(t *testing.T) {
	r := connectortest.NewFolder(t)
	var text strings.Builder
	for i := range 150_000 {
		fmt.Fprintln(&text, i)
	}
	r.Add("a.log", text.String())
	source := showing("v", connectortest.Options("path", "a.log", "format", "lines"))
	source.Derived = append(source.Derived, spec.Derived{Name: "ts", Type: batch.Timestamp, Expression: "to_timestamp(v::BIGINT)"})
	source.Watermark, source.Since, source.Until = &spec.Watermark{Column: "ts"}, time.Unix(140_000, 0), time.Unix(140_002, 0)
	q := r.Open(source)
	q.Until("the end", func() bool { return q.Over })
	q.Want("140000 140001")

	source.Derived[len(source.Derived)-1].Expression = "coalesce(v::TIMESTAMP, _received)"
	if _, err := connectors.CheckSource(source, reader.Defaults{}); err == nil || !strings.Contains(err.Error(), "rests on _received") {
		t.Errorf("a range of times of arrival: %v", err)
	}
}

func TestHiddenColumnsOfStoredMessagesAreReadAlike(t *testing.T) {
	const shown = "concat_ws('|', v, _peer, _topic, _file, epoch_ns(_received))"
	for kind, want := range map[string]string{"http": "one|127.0.0.1|/in/a|", "tcp": "one|127.0.0.1|", "udp": "one|127.0.0.1|"} {
		t.Run(kind, func(t *testing.T) {
			r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
			options := connectortest.Options("connector", kind, "address", address, "format", "lines")
			if kind != "http" {
				options["connector"], options["mode"] = "socket", kind
			}
			q := r.Open(showing(shown, options)).Connected()
			other, before := r.OpenAs("other", q.Source), q.Checkpoint()
			r.Must(send(kind, address, "one\n"))
			q.Await(1)
			other.Await(1)
			other.Want(q.Values[0])
			q.Close()
			q.Saved = before
			first := q.Values[0]
			q.Values = nil
			q.Resume()
			q.Await(1)
			if at, ok := strings.CutPrefix(first, want); !ok || strings.Trim(at, "0123456789") != "" || q.Values[0] != first {
				t.Errorf("read %q, and then %q", first, q.Values[0])
			}
		})
	}
}

func send(kind, address, text string) error {
	if kind == "http" {
		response, err := http.Post("http://"+address+"/in/a", "text/plain", strings.NewReader(text))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	conn, err := net.Dial(kind, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte(text))
	return err
}
