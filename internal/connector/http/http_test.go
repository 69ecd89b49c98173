package http_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/spec"
)

func post(r *connectortest.Node, url, body string, headers ...string) int {
	request, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://"+url, strings.NewReader(body))
	r.Must(err)
	request.Close = true
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

func TestHTTPTakesWhatShippersSend(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	s := r.Open(connectortest.Pushed("connector", "http", "address", address, "path", "/in", "token_secret", "PASSWORD")).Connected()
	encoder, err := zstd.NewWriter(nil)
	r.Must(err)
	large := "[" + strings.Repeat(`{"v":"big","pad":"`+strings.Repeat("x", 100_000)+`"},`, 99) + connectortest.Row("big") + "]"
	for _, c := range []struct {
		name, body, header, value, path string
		status                          int
	}{
		{name: "lines", body: connectortest.Row("a") + "\n" + connectortest.Row("b") + "\n", status: 200},
		{name: "an array", body: "[" + connectortest.Row("c") + "," + connectortest.Row("d") + "]", status: 200},
		{name: "objects end to end", body: connectortest.Row("e") + connectortest.Row("f"), status: 200},
		{name: "gzip", body: connectortest.Zipped(connectortest.Row("g")), header: "Content-Encoding", value: "gzip", status: 200},
		{name: "zstd", body: string(encoder.EncodeAll([]byte(connectortest.Row("h")), nil)), header: "Content-Encoding", value: "zstd", status: 200},
		{name: "snappy", body: string(snappy.Encode(nil, []byte(connectortest.Row("i")))), header: "Content-Encoding", value: "snappy", status: 200},
		{name: "nothing", status: 200},
		{name: "a wrong token", body: connectortest.Row("no"), header: "Authorization", value: "Bearer guess", status: 401},
		{name: "a wrong path", body: connectortest.Row("no"), path: "/other", status: 404},
		{name: "a web page", body: connectortest.Row("no"), header: "Sec-Fetch-Site", value: "cross-site", status: 403},
		{name: "MessagePack", body: "\x80", header: "Content-Type", value: "application/msgpack", status: 415},
		{name: "broken gzip", body: connectortest.Zipped(connectortest.Row("no"))[:15], header: "Content-Encoding", value: "gzip", status: 400},
		{name: "too much once unpacked", body: connectortest.Zipped(strings.Repeat("\n", 17<<20)), header: "Content-Encoding", value: "gzip", status: 413},
		{name: "Vector's largest batch", body: large, status: 200},
	} {
		status := post(r, address+cmp.Or(c.path, "/in"), c.body, "Authorization", "Bearer "+connectortest.Password, cmp.Or(c.header, "Accept"), c.value)
		if status != c.status {
			t.Errorf("%s: answered %d, want %d", c.name, status, c.status)
		}
	}
	s.Await(109)
	s.Want("a b c d e f g h i" + strings.Repeat(" big", 100))
}

func TestHTTPAsksAgainForABodyThatDidNotArrive(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	r.Host.Patience = connectortest.Brief
	s := r.Open(connectortest.Pushed("connector", "http", "address", address)).Connected()
	for _, broken := range []bool{false, true} {
		conn, err := net.Dial("tcp", address)
		r.Must(err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: weir\r\nContent-Length: 100\r\n\r\n%s\n", connectortest.Row("part"))
		if broken {
			r.Must(conn.(*net.TCPConn).CloseWrite())
		}
		if answer, err := io.ReadAll(conn); !bytes.HasPrefix(answer, []byte("HTTP/1.1 503")) {
			t.Errorf("it answers %q, %v", answer, err)
		}
	}
	post(r, address, connectortest.Row("whole"))
	s.Await(1)
	s.Want("whole")
}

func TestInboxKeepsWhatItAnsweredForEachCursor(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	source := connectortest.Pushed("connector", "http", "address", address)
	fast, slow := r.OpenAs("fast", source).Connected(), r.OpenAs("slow", source)
	var senders sync.WaitGroup
	var sent []string
	for i := range 40 {
		sent = append(sent, fmt.Sprintf("%02d", i))
		senders.Go(func() { post(r, address, connectortest.Row(fmt.Sprintf("%02d", i))) })
	}
	senders.Wait()
	fast.Await(40)
	fast.Stop()
	slow.Stop()
	r.Halt()

	// A declared source listens before any query has started.
	r.Boot()
	r.Readers.Declare([]spec.Source{fast.Source}, nil)
	for deadline := time.Now().Add(connectortest.Generous); post(r, address, connectortest.Row("later")) != 200; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the source does not listen")
		}
	}
	source.Options["start"] = "latest"
	latest := r.OpenAs("latest", source)
	post(r, address, connectortest.Row("more"))
	for _, s := range []*connectortest.Query{fast, slow} {
		s.Resume()
		s.Await(42)
		slices.Sort(s.Values)
		s.Want(strings.Join(sent, " ") + " later more")
		s.Stop()
	}
	latest.Await(1)
	latest.Want("more")
	latest.Stop()

	r.Readers.Keep(func(string) bool { return false })
	r.Readers.Declare(nil, nil)
	if names := r.Host.Store.Names(); len(names) > 0 || post(r, address, connectortest.Row("no")) != 0 {
		t.Errorf("the inbox or its listener is left: %v", names)
	}
}

func TestFullInboxAnswers429(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	r.Host.Spool = 100_000
	source := connectortest.Events(0, "connector", "http", "address", address, "idle_timeout", "1h")
	s, stuck := r.Open(source).Connected(), r.OpenAs("stuck", source)
	body, taken := connectortest.Event(strings.Repeat("x", 10_000), connectortest.Second(1)), 0
	for post(r, address, body) == 200 {
		if taken++; taken > 10 {
			t.Fatal("the inbox has outgrown the spool")
		}
	}
	s.Await(taken)
	s.Committed(s.Checkpoint())
	if status := post(r, address, body); status != 429 || taken < 8 {
		t.Fatalf("after %d bodies it answers %d", taken, status)
	}
	stuck.Await(taken)
	stuck.Committed(stuck.Checkpoint())
	if status := post(r, address, body); status != 200 {
		t.Fatalf("with room again it answers %d", status)
	}
	stuck.Await(taken + 1)
	if len(stuck.Losses) > 0 {
		t.Errorf("lost %v", stuck.Losses)
	}
}

func TestHTTPRejectsOnlyTheBadElementOfABody(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	s := r.Open(connectortest.Pushed("connector", "http", "address", address)).Connected()
	for _, body := range []string{
		`[null,{"v":"a"},{"v":"b"}]`, `[{"v":"c"},null,{"v":"d"}]`, `[{"v":oops},{"v":"e"}]`, `{"v":oops}{"v":"f"}{"v":"g"}`,
	} {
		post(r, address, body)
	}
	s.AwaitValue("g")
	if s.WantValues("a b c d e f g"); len(s.Rejects) != 4 {
		t.Errorf("rejected %+v", s.Rejects)
	}
}
