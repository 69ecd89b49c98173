package webhook_test

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
)

func TestWebhookRetriesWithTheSameKeys(t *testing.T) {
	var mu sync.Mutex
	var keys, bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		keys, bodies = append(keys, r.Header.Get("Idempotency-Key")), append(bodies, r.Header.Get("X-Site")+string(body))
		if len(keys) == 2 {
			http.Error(w, "busy", http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	open := func() connector.Sink {
		s, err := connectors.OpenSink(&connector.Host{}, connectortest.SinkOf("connector", "webhook", "endpoint", server.URL, "framing", "array", "batch_max_events", "2", "headers", "X-Site: 7"), connectortest.TextSchema())
		connectortest.Must(t, err)
		t.Cleanup(func() { s.Close() })
		return s
	}
	s, d := open(), connectortest.DeliveryOf("first", "a b c")
	if err := s.Write(t.Context(), d); err == nil || !strings.Contains(err.Error(), `503 Service Unavailable: "busy"`) {
		t.Fatal(err)
	}
	d.Again = true
	connectortest.Must(t, s.Write(t.Context(), d))
	// After a crash all is sent again, however it is batched.
	d.Batches = connectortest.DeliveryOf("", "a", "b c").Batches
	connectortest.Must(t, open().Write(t.Context(), d))
	connectortest.Must(t, s.Write(t.Context(), connectortest.DeliveryOf("second", "c")))

	ab, c := `7[{"v":"a"},{"v":"b"}]`, `7[{"v":"c"}]`
	if !slices.Equal(bodies, []string{ab, c, c, ab, c, c}) {
		t.Fatalf("posted %q", bodies)
	}
	if !slices.Equal(keys[:5], []string{keys[0], keys[1], keys[1], keys[0], keys[1]}) || keys[0] == keys[1] || slices.Contains(keys[:5], keys[5]) {
		t.Errorf("the keys are %q", keys)
	}
}

func TestWebhookShowsNoSecretAndFollowsNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			w.Header().Set("Location", "/moved")
			http.Error(w, r.URL.Path+r.Header.Get("Authorization"), http.StatusFound)
		}
	}))
	defer server.Close()
	for _, url := range []string{server.URL + "/hidden", "http://" + connectortest.FreeAddress(t) + "/hidden", "http://127.0.0.1/%zzhidden"} {
		host := connectortest.HostWith(map[string]string{"URL": url, "TOKEN": "hidden-token"})
		s, err := connectors.OpenSink(host, connectortest.SinkOf("connector", "webhook", "endpoint_secret", "URL", "token_secret", "TOKEN"), connectortest.TextSchema())
		connectortest.Must(t, err)
		if err := s.Write(t.Context(), connectortest.DeliveryOf("1", "a")); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

// hangUp stands for a status where a server reads a request and does not answer.
const hangUp = 0

// scripted starts a server that answers with each status in turn, and then with 200. It returns a way to open sinks to it.
func scripted(t *testing.T, statuses ...int) func() connector.Sink {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		mu.Lock()
		defer mu.Unlock()
		if len(statuses) == 0 {
			return
		}
		status := statuses[0]
		statuses = statuses[1:]
		if status == hangUp {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return func() connector.Sink {
		return connectortest.OpenSink(t, &connector.Host{}, "connector", "webhook", "endpoint", server.URL, "batch_max_events", "2")
	}
}

func TestWebhookCountsWhatWasTakenAndRepeated(t *testing.T) {
	five := connectortest.DeliveryOf("1", "a b c", "d e")
	t.Run("connection refused", func(t *testing.T) {
		s, tr := connectortest.OpenSink(t, &connector.Host{}, "connector", "webhook", "endpoint", "http://"+connectortest.FreeAddress(t)), connectortest.AttemptsAt(t, five)
		for range 3 {
			_ = tr.Try(s, false, 0, 0)
		}
		if tr.Last.Sent != 0 {
			t.Errorf("%+v", tr.Last)
		}
	})
	t.Run("error statuses", func(t *testing.T) {
		s, tr := scripted(t, 500, 200, 503)(), connectortest.AttemptsAt(t, five)
		_ = tr.Try(s, false, 0, 0)
		_ = tr.Try(s, false, 2, 0)
		_ = tr.Try(s, true, 5, 0)
	})
	t.Run("no answer", func(t *testing.T) {
		s, tr := scripted(t, hangUp, 503, 504)(), connectortest.AttemptsAt(t, five)
		_ = tr.Try(s, false, 0, 0)
		_ = tr.Try(s, false, 0, 0)
		_ = tr.Try(s, false, 0, 2)
		_ = tr.Try(s, true, 5, 2)
	})
	t.Run("the client tries again by itself", func(t *testing.T) {
		// It does so only on a connection that it has used before, and on a busy machine it may open another.
		s, tr := scripted(t, 200, hangUp)(), connectortest.AttemptsAt(t, five)
		if s.Write(t.Context(), tr.Delivery) != nil {
			tr.Again = true
			connectortest.Must(t, s.Write(t.Context(), tr.Delivery))
		}
		if tr.Last.Taken != 5 || tr.Last.Repeated != 2 {
			t.Errorf("%+v", tr.Last)
		}
	})
	t.Run("a crash", func(t *testing.T) {
		open, tr := scripted(t, 200, 503, 503), connectortest.AttemptsAt(t, five)
		_ = tr.Try(open(), false, 2, 0)
		s := open()
		_ = tr.Try(s, false, 0, 0)
		_ = tr.Try(s, true, 5, 5)
	})
	t.Run("a clean stop", func(t *testing.T) {
		open, tr := scripted(t, 200, 503, 200, 200, 500), connectortest.AttemptsAt(t, five)
		_ = tr.Try(open(), false, 2, 0)
		tr.Before = new(tr.Last)
		_ = tr.Try(open(), true, 5, 0)
	})
	t.Run("a clean stop with no answer", func(t *testing.T) {
		open, tr := scripted(t, hangUp), connectortest.AttemptsAt(t, five)
		_ = tr.Try(open(), false, 0, 0)
		tr.Before = new(tr.Last)
		_ = tr.Try(open(), true, 5, 2)
	})
}

// receiver takes bodies up to a limit, and drops one whose key it has seen.
type receiver struct {
	*httptest.Server
	mu               sync.Mutex
	bodies           map[string]string
	words            []string
	largest, refused int
	// failAt, if not 0, is the body after taking which it gives no answer.
	failAt int
	last   *http.Request
}

func newReceiver(t *testing.T, limit int) *receiver {
	r, word := &receiver{bodies: map[string]string{}}, regexp.MustCompile(`[a-z]{2,}`)
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.last, r.largest = request, max(r.largest, len(body))
		key := request.Header.Get("Idempotency-Key")
		known, seen := r.bodies[key]
		if r.bodies[key] = string(body); seen && known != string(body) {
			t.Errorf("the key %s came with two bodies", key)
		}
		if len(body) > limit {
			r.refused++
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if !seen {
			r.words = append(r.words, word.FindAllString(string(body), -1)...)
			if r.failAt--; r.failAt == 0 {
				panic(http.ErrAbortHandler)
			}
		}
	}))
	r.Config.SetKeepAlivesEnabled(false)
	r.Start()
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) want(t *testing.T, words []string) {
	t.Helper()
	r.Close()
	if !slices.Equal(r.words, words) {
		t.Errorf("received %d rows, or another order; want %d", len(r.words), len(words))
	}
}

func postAll(t *testing.T, url string, words []string, options ...string) {
	t.Helper()
	s := connectortest.OpenSink(t, &connector.Host{}, append(options, "connector", "webhook", "endpoint", url)...)
	_ = connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", strings.Join(words, " "))).Try(s, true, int64(len(words)), 0)
}

func TestWebhookBodyEndsBeforeAMebibyte(t *testing.T) {
	for _, c := range []struct {
		options []string
		framing int // of two rows
	}{
		{nil, 2 * len(`{"v":""}`+"\n")},
		{[]string{"framing", "array"}, len(`[{"v":""},{"v":""}]`)},
		{[]string{"format", "csv"}, len("v\n\n\n")},
	} {
		for over, requests := range []int{1, 2} {
			r, words := newReceiver(t, (1<<20)), []string{strings.Repeat("a", (1<<20)-c.framing-2+over), "bb"}
			postAll(t, r.URL, words, c.options...)
			if r.want(t, words); len(r.bodies) != requests || r.refused > 0 {
				t.Errorf("%q, %d over: %d requests of up to %d bytes", c.options, over, len(r.bodies), r.largest)
			}
		}
	}
}

func TestWebhookSplitsOn413(t *testing.T) {
	r, words := newReceiver(t, 5000), connectortest.Noise(3000, 20)
	postAll(t, r.URL, words)
	if r.want(t, words); r.refused > 3 {
		t.Errorf("the limit was tried %d times", r.refused)
	}
}

func TestWebhookKeysDropRepeatsOfSplitRequests(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r, words := newReceiver(t, 5000), connectortest.Noise(1500, 20)
		r.failAt = 3
		open := func() connector.Sink {
			return connectortest.OpenSink(t, &connector.Host{}, "connector", "webhook", "endpoint", r.URL)
		}
		s, tr, repeated := open(), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", strings.Join(words, " "))), int64(125)
		_ = tr.Try(s, false, 250, 0)
		if crash {
			s, repeated = open(), 1500
		}
		_ = tr.Try(s, true, 1500, repeated)
		r.want(t, words)
	}
}

func TestWebhookWaitsAtARowThatIsTooLarge(t *testing.T) {
	r := newReceiver(t, 100)
	s, tr := connectortest.OpenSink(t, &connector.Host{}, "connector", "webhook", "endpoint", r.URL), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", "aa bb cc", connectortest.Noise(1, 200)[0], "dd"))
	for range 2 {
		if err := tr.Try(s, false, 3, 0); !strings.Contains(err.Error(), "413 Request Entity Too Large to one row of 209 bytes") {
			t.Error(err)
		}
	}
	r.want(t, []string{"aa", "bb", "cc"})
}

func TestWebhookHeaders(t *testing.T) {
	r := newReceiver(t, 100)
	postAll(t, r.URL, []string{"aa"}, "headers",
		`host: in.example:81, Accept: "a/b, c/d", If-Match: "tag", , If-None-Match: "\"a\", \"b\"", Link: <x>; title="d, e: f", X-Size: 5"`)
	r.Close()
	got := maps.Clone(r.last.Header)
	got["Host"] = []string{r.last.Host}
	for name, want := range map[string]string{
		"Host": "in.example:81", "Accept": "a/b, c/d", "If-Match": `"tag"`, "If-None-Match": `"a", "b"`, "Link": `<x>; title="d, e: f"`, "X-Size": `5"`,
	} {
		if !slices.Equal(got[name], []string{want}) {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	for headers, want := range map[string]string{"Accept: a/b, c/d": `holds a comma as "a, b"`, "Host: http://x/y": "Host is a name"} {
		if err := connectors.CheckSink(connectortest.SinkOf("connector", "webhook", "endpoint", r.URL, "headers", headers)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", headers, err)
		}
	}
}

// startProxy starts nginx in front of a server, for the host name in.example. The path /small has a lower limit.
func startProxy(t *testing.T, upstream string) (url, errorLog string) {
	program, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("nginx is not installed")
	}
	dir, address := t.TempDir(), connectortest.FreeAddress(t)
	connectortest.Must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `
daemon off; master_process off; pid pid; error_log errors; events {}
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	server { listen %[1]s default_server; return 404; }
	server {
		listen %[1]s; server_name in.example;
		location / { proxy_pass %[2]s; }
		location /small { client_max_body_size 100k; proxy_pass %[2]s; }
	}
}`, address, upstream), 0o666))
	nginx := exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "errors")
	connectortest.Must(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Process.Kill(); _ = nginx.Wait() })
	errorLog = filepath.Join(dir, "errors")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return "http://" + address, errorLog
		}
	}
	said, _ := os.ReadFile(errorLog)
	t.Fatalf("nginx did not start: %s", said)
	return "", ""
}

func TestWebhookBehindNginx(t *testing.T) {
	for path, refuses := range map[string]bool{"/": false, "/small": true} {
		r, words := newReceiver(t, (1<<20)), connectortest.Noise(1000, 2500)
		url, errorLog := startProxy(t, r.URL)
		postAll(t, url+path, words, "headers", "Host: in.example")
		r.want(t, words)
		said, err := os.ReadFile(errorLog)
		connectortest.Must(t, err)
		if strings.Contains(string(said), "too large body") != refuses {
			t.Errorf("at %s nginx said %q", path, said)
		}
	}
}

func TestWebhookWaitsForASlowLinkButNotForSilence(t *testing.T) {
	t.Parallel()
	// No pause can exhaust this for the long body, which is given over a minute more.
	const patience = 100 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); len(body) < 1000 {
			<-r.Context().Done()
		} else {
			time.Sleep(4 * patience)
		}
	}))
	defer server.Close()
	write := func(row string) error {
		sink := connectortest.OpenSink(t, &connector.Host{Patience: patience}, "connector", "webhook", "endpoint", server.URL)
		return sink.Write(t.Context(), connectortest.DeliveryOf("1", row))
	}
	connectortest.Must(t, write(strings.Repeat("x", 400_000)))
	if err := write("short"); err == nil || !strings.Contains(err.Error(), "does not answer") {
		t.Errorf("the sink says %v", err)
	}
}
