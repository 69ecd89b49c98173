package connector

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

func hostWith(secrets map[string]string) *Host {
	return &Host{Secret: func(name string) (string, error) {
		if value, ok := secrets[name]; ok {
			return value, nil
		}
		return "", fmt.Errorf("no secret %s", name)
	}}
}

func freeAddress(t *testing.T) string {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer socket.Close()
	return socket.Addr().String()
}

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
	open := func() Sink {
		s, err := OpenSink(&Host{}, sinkOf("connector", "webhook", "endpoint", server.URL, "framing", "array", "batch_max_events", "2", "headers", "X-Site: 7"), textSchema())
		must(t, err)
		t.Cleanup(func() { s.Close() })
		return s
	}
	s, d := open(), deliveryOf("first", "a b c")
	if err := s.Write(t.Context(), d); err == nil || !strings.Contains(err.Error(), `503 Service Unavailable: "busy"`) {
		t.Fatal(err)
	}
	d.Again = true
	must(t, s.Write(t.Context(), d))
	// After a crash all is sent again, however it is batched.
	d.Batches = deliveryOf("", "a", "b c").Batches
	must(t, open().Write(t.Context(), d))
	must(t, s.Write(t.Context(), deliveryOf("second", "c")))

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
	for _, url := range []string{server.URL + "/hidden", "http://" + freeAddress(t) + "/hidden", "http://127.0.0.1/%zzhidden"} {
		host := hostWith(map[string]string{"URL": url, "TOKEN": "hidden-token"})
		s, err := OpenSink(host, sinkOf("connector", "webhook", "endpoint_secret", "URL", "token_secret", "TOKEN"), textSchema())
		must(t, err)
		if err := s.Write(t.Context(), deliveryOf("1", "a")); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "7": 7 * time.Second, "999999": longestRetryAfter, "Thu, 01 Jan 2026 00:00:30 GMT": 30 * time.Second,
	} {
		if got := retryTime(header, now).Sub(now); got != want {
			t.Errorf("%q waits %v", header, got)
		}
	}
}

func TestMutualTLS(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	host := hostWith(map[string]string{
		"CERT": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		"KEY":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})),
	})
	address, both := freeAddress(t), []string{"tls_ca_secret", "CERT", "tls_cert_secret", "CERT", "tls_key_secret", "KEY"}
	server, err := OpenSink(host, sinkOf(append(both, "connector", "prometheus", "address", address)...), batch.Schema{{Name: "n", Type: batch.BigInt}})
	must(t, err)
	defer server.Close()
	for _, given := range [][]string{both, both[:2], both[2:]} {
		hook, err := OpenSink(host, sinkOf(slices.Concat(given, []string{"connector", "webhook", "endpoint", "https://" + address})...), textSchema())
		must(t, err)
		if err := hook.Write(t.Context(), deliveryOf("1", "a")); (err == nil) != (len(given) == len(both)) {
			t.Errorf("with %q: %v", given, err)
		}
		hook.Close()
	}
}

func TestCheckSink(t *testing.T) {
	for want, pairs := range map[string][]string{
		"did you mean path?":       {"pth", "out.csv"},
		"did you mean webhook":     {"connector", "webhok"},
		"token_secret":             {"connector", "webhook", "endpoint", "http://localhost", "token", "hunter2"},
		"may not hold credentials": {"connector", "webhook", "endpoint", "http://localhost", "headers", "authorization: hunter2"},
		"password_secret":          {"connector", "webhook", "endpoint", "http://me:hunter2@localhost"},
		"write headers as":         {"connector", "webhook", "endpoint", "http://localhost", "headers", "A: b\r\nC: d"},
		"one topic":                {"connector", "mqtt", "url", "tcp://localhost", "topic", "a/#"},
		"one subject":              {"connector", "nats", "servers", "localhost", "subject", "a.*"},
		"hosts and ports":          {"connector", "kafka", "bootstrap_servers", "SASL://me:hunter2@localhost", "topic", "t"},
		"allow_anonymous":          {"connector", "prometheus", "address", "0.0.0.0:9598"},
	} {
		if err := CheckSink(sinkOf(pairs...)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", pairs, err)
		}
	}
}
