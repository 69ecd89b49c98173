package reader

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

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func (r *rig) post(url, body string, headers ...string) int {
	request, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://"+url, strings.NewReader(body))
	r.must(err)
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
	r, address := newNode(t), freeAddress(t)
	s := r.open(pushed("connector", "http", "address", address, "path", "/in", "token_secret", "PASSWORD")).connected()
	encoder, err := zstd.NewWriter(nil)
	r.must(err)
	large := "[" + strings.Repeat(`{"v":"big","pad":"`+strings.Repeat("x", 100_000)+`"},`, 99) + row("big") + "]"
	for _, c := range []struct {
		name, body, header, value, path string
		status                          int
	}{
		{name: "lines", body: row("a") + "\n" + row("b") + "\n", status: 200},
		{name: "an array", body: "[" + row("c") + "," + row("d") + "]", status: 200},
		{name: "objects end to end", body: row("e") + row("f"), status: 200},
		{name: "gzip", body: zipped(row("g")), header: "Content-Encoding", value: "gzip", status: 200},
		{name: "zstd", body: string(encoder.EncodeAll([]byte(row("h")), nil)), header: "Content-Encoding", value: "zstd", status: 200},
		{name: "snappy", body: string(snappy.Encode(nil, []byte(row("i")))), header: "Content-Encoding", value: "snappy", status: 200},
		{name: "nothing", status: 200},
		{name: "a wrong token", body: row("no"), header: "Authorization", value: "Bearer guess", status: 401},
		{name: "a wrong path", body: row("no"), path: "/other", status: 404},
		{name: "a web page", body: row("no"), header: "Sec-Fetch-Site", value: "cross-site", status: 403},
		{name: "MessagePack", body: "\x80", header: "Content-Type", value: "application/msgpack", status: 415},
		{name: "broken gzip", body: zipped(row("no"))[:15], header: "Content-Encoding", value: "gzip", status: 400},
		{name: "too much once unpacked", body: zipped(strings.Repeat("\n", 17<<20)), header: "Content-Encoding", value: "gzip", status: 413},
		{name: "Vector's largest batch", body: large, status: 200},
	} {
		status := r.post(address+cmp.Or(c.path, "/in"), c.body, "Authorization", "Bearer "+password, cmp.Or(c.header, "Accept"), c.value)
		if status != c.status {
			t.Errorf("%s: answered %d, want %d", c.name, status, c.status)
		}
	}
	s.await(109)
	s.want("a b c d e f g h i" + strings.Repeat(" big", 100))
}

func TestHTTPAsksAgainForABodyThatDidNotArrive(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	r.host.Patience = 250 * time.Millisecond
	s := r.open(pushed("connector", "http", "address", address)).connected()
	for _, broken := range []bool{false, true} {
		conn, err := net.Dial("tcp", address)
		r.must(err)
		defer conn.Close()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: weir\r\nContent-Length: 100\r\n\r\n%s\n", row("part"))
		if broken {
			r.must(conn.(*net.TCPConn).CloseWrite())
		}
		if answer, err := io.ReadAll(conn); !bytes.HasPrefix(answer, []byte("HTTP/1.1 503")) {
			t.Errorf("it answers %q, %v", answer, err)
		}
	}
	r.post(address, row("whole"))
	s.await(1)
	s.want("whole")
}

func TestInboxKeepsWhatItAnsweredForEachCursor(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	source := pushed("connector", "http", "address", address)
	fast, slow := r.openAs("fast", source).connected(), r.openAs("slow", source)
	var senders sync.WaitGroup
	var sent []string
	for i := range 40 {
		sent = append(sent, fmt.Sprintf("%02d", i))
		senders.Go(func() { r.post(address, row(fmt.Sprintf("%02d", i))) })
	}
	senders.Wait()
	fast.await(40)
	fast.stop()
	slow.stop()
	r.halt()

	// A declared source listens before any query has started.
	r.boot()
	r.hub.Declare([]spec.Source{fast.source}, nil)
	for deadline := time.Now().Add(generous); r.post(address, row("later")) != 200; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the source does not listen")
		}
	}
	source.Options["start"] = "latest"
	latest := r.openAs("latest", source)
	r.post(address, row("more"))
	for _, s := range []*tap{fast, slow} {
		s.start()
		s.await(42)
		slices.Sort(s.values)
		s.want(strings.Join(sent, " ") + " later more")
		s.stop()
	}
	latest.await(1)
	latest.want("more")
	latest.stop()

	r.hub.Keep(func(string) bool { return false })
	r.hub.Declare(nil, nil)
	if names, err := r.host.Store.Names(); len(names) > 0 || err != nil || r.post(address, row("no")) != 0 {
		t.Errorf("the inbox or its listener is left: %v, %v", names, err)
	}
}

func TestFullInboxAnswers429(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	r.host.Spool = 100_000
	source := events(0, "connector", "http", "address", address, "idle_timeout", "1h")
	s, stuck := r.open(source).connected(), r.openAs("stuck", source)
	body, taken := event(strings.Repeat("x", 10_000), second(1)), 0
	for r.post(address, body) == 200 {
		if taken++; taken > 10 {
			t.Fatal("the inbox has outgrown the spool")
		}
	}
	s.await(taken)
	s.Committed(s.Checkpoint())
	if status := r.post(address, body); status != 429 || taken < 8 {
		t.Fatalf("after %d bodies it answers %d", taken, status)
	}
	stuck.await(taken)
	stuck.Committed(stuck.Checkpoint())
	if status := r.post(address, body); status != 200 {
		t.Fatalf("with room again it answers %d", status)
	}
	stuck.await(taken + 1)
	if len(stuck.losses) > 0 {
		t.Errorf("lost %v", stuck.losses)
	}
}

func TestFullInboxOfDatagramsCostsOnlyTheSlowQuery(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	r.host.Spool = 50_000
	source := pushed("connector", "socket", "mode", "udp", "address", address)
	s, stuck := r.open(source).connected(), r.openAs("stuck", source)
	conn, err := net.Dial("udp", address)
	r.must(err)
	defer conn.Close()
	const count = 50
	for i := range count {
		fmt.Fprintf(conn, `{"v":"%d","pad":"%s"}`, i, strings.Repeat("x", 5000))
		s.await(i + 1)
		if size := s.input.(*inboxInput).inbox.log.Size(); size > r.host.Spool {
			t.Fatalf("the inbox holds %d bytes", size)
		}
	}
	stuck.until("the last row", func() bool { return slices.Contains(stuck.values, fmt.Sprint(count-1)) })
	if len(s.losses) > 0 || len(stuck.losses) != 1 || int(stuck.losses[0])+len(stuck.values) != count {
		t.Errorf("the fast query lost %v; the slow one lost %v and read %d", s.losses, stuck.losses, len(stuck.values))
	}
}

func TestPushSourceIsQuietOnlyWhileItListens(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	squatter, err := net.Listen("tcp", address)
	r.must(err)
	s := r.open(events(0, "connector", "http", "address", address, "idle_timeout", "10ms"))
	s.disconnected()
	if s.run(300 * time.Millisecond); s.watermark != batch.MinTime || len(s.said) != 1 {
		t.Fatalf("the watermark is %d; said %q", s.watermark, s.said)
	}
	squatter.Close()
	s.until("the watermark", func() bool { return s.watermark > batch.MinTime })
}

func TestTCP(t *testing.T) {
	t.Parallel()
	counted := func(text string) string { return fmt.Sprint(len(text), " ", text) }
	const head = "<34>1 2026-01-01T00:00:00Z host app - - - "
	for name, c := range map[string]struct{ column, sent, want string }{
		"syslog": {"message", counted(head+"a\nb") + head + "c\n" + head + "d\x00" + counted(head+"e") + head + "f", "a\nb c d e f"},
		"json":   {"v", row("a") + "\r\n\n" + row("b"), "a b"},
		"csv":    {"v", "w;v\n1;a\n2;\"b\nc\"\n3;d\n", "a b\nc d"},
	} {
		t.Run(name, func(t *testing.T) {
			r, address := newNode(t), freeAddress(t)
			source := pushed("connector", "socket", "mode", "tcp", "address", address, "format", name)
			source.Columns[0].Name = c.column
			s := r.open(source).connected()
			conn, err := net.Dial("tcp", address)
			r.must(err)
			for piece := range slices.Chunk([]byte(c.sent), 3) {
				_, err := io.Copy(conn, bytes.NewReader(piece))
				r.must(err)
				time.Sleep(time.Millisecond)
			}
			conn.Close()
			s.await(len(strings.Split(c.want, " ")))
			s.want(c.want)
		})
	}
}

func TestWebhookFeedsAnHTTPSource(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	s := r.open(pushed("connector", "http", "address", address, "token_secret", "PASSWORD", "format", "csv")).connected()
	hook := options("connector", "webhook", "endpoint", "http://"+address, "username", "any", "password_secret", "PASSWORD", "format", "csv", "batch_max_events", "2")
	r.send(hook, "1", "a", "b,\nc", "d")
	s.await(3)
	s.want("a b,\nc d")
}

func TestHTTPRejectsOnlyTheBadElementOfABody(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	s := r.open(pushed("connector", "http", "address", address)).connected()
	for _, body := range []string{
		`[null,{"v":"a"},{"v":"b"}]`, `[{"v":"c"},null,{"v":"d"}]`, `[{"v":oops},{"v":"e"}]`, `{"v":oops}{"v":"f"}{"v":"g"}`,
	} {
		r.post(address, body)
	}
	s.awaitValue("g")
	if s.wantValues("a b c d e f g"); len(s.rejects) != 4 {
		t.Errorf("rejected %+v", s.rejects)
	}
}
