package connectors_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"reflect"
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

func TestMutualTLS(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	connectortest.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	connectortest.Must(t, err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	connectortest.Must(t, err)
	host := connectortest.HostWith(map[string]string{
		"CERT": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		"KEY":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})),
	})
	address, both := connectortest.FreeAddress(t), []string{"tls_ca_secret", "CERT", "tls_cert_secret", "CERT", "tls_key_secret", "KEY"}
	server, err := connectors.OpenSink(host, connectortest.SinkOf(append(both, "connector", "prometheus", "address", address)...), batch.Schema{{Name: "n", Type: batch.BigInt}})
	connectortest.Must(t, err)
	defer server.Close()
	for _, given := range [][]string{both, both[:2], both[2:]} {
		hook, err := connectors.OpenSink(host, connectortest.SinkOf(slices.Concat(given, []string{"connector", "webhook", "endpoint", "https://" + address})...), connectortest.TextSchema())
		connectortest.Must(t, err)
		if err := hook.Write(t.Context(), connectortest.DeliveryOf("1", "a")); (err == nil) != (len(given) == len(both)) {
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
		if err := connectors.CheckSink(connectortest.SinkOf(pairs...)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", pairs, err)
		}
	}
}

func TestCheck(t *testing.T) {
	got, err := connectors.CheckSource(spec.Source{Options: connectortest.Options("path", "a.log", "format", "combined")}, reader.Defaults{Follow: true, Latest: true})
	if err != nil || !got.Endless || got.Options["start"] != "latest" || got.Columns.Index("status") < 0 {
		t.Errorf("checked as %+v, %v", got, err)
	}
	if again, err := connectors.CheckSource(got, reader.Defaults{}); err != nil || !reflect.DeepEqual(again, got) {
		t.Errorf("the defaults were not frozen: %+v, %v", again, err)
	}
	for _, c := range []struct {
		key, message string
		options      spec.Options
	}{
		{"folow", "did you mean follow?", connectortest.Options("path", "a", "folow", "true")},
		{"connector", "did you mean kafka?", connectortest.Options("connector", "kafak", "topic", "t")},
		{"path", "missing", connectortest.Options()},
		{"path", "unclosed", connectortest.Options("path", "a[.log")},
		{"rate", "above zero", connectortest.Options("path", "a", "rate", "0")},
		{"mode", "missing", connectortest.Options("connector", "socket", "address", "127.0.0.1:5514")},
		{"address", "token_secret", connectortest.Options("connector", "http", "address", ":8080")},
		{"topic", "stands alone", connectortest.Options("connector", "mqtt", "url", "tcp://localhost", "topic", "a/#/b")},
		{"password", "password_secret", connectortest.Options("connector", "mqtt", "url", "tcp://localhost", "topic", "t", "password", "hunter2")},
		{"url", "password_secret", connectortest.Options("connector", "mqtt", "url", "tcp://me:hunter2@localhost", "topic", "t")},
		{"servers", "password_secret", connectortest.Options("connector", "nats", "servers", "localhost:1,hunter2@localhost:2", "subject", "t")},
	} {
		_, err := connectors.CheckSource(spec.Source{Options: c.options}, reader.Defaults{})
		if fault, ok := errors.AsType[*spec.OptionError](err); !ok || fault.Key != c.key || !strings.Contains(fault.Message, c.message) || strings.Contains(fault.Message, "hunter2") {
			t.Errorf("%v: %#v", c.options, err)
		}
	}
}

func TestReadTable(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("t.csv", "id,name\n1,a\n2,b")
	source := spec.Source{Name: "t", Options: connectortest.Options("path", "t.csv", "follow", "true")}
	if table, err := r.Readers.ReadTable(t.Context(), source); err != nil || table.Len != 2 || string(table.Columns[1].At(1)) != "b" {
		t.Errorf("read %+v, %v", table, err)
	}
	r.Add("t.csv", "\nx,c\n")
	source.Columns = batch.Schema{{Name: "id", Type: batch.BigInt}}
	if _, err := r.Readers.ReadTable(t.Context(), source); err == nil || !strings.Contains(err.Error(), "t.csv:4") {
		t.Errorf("a bad row: %v", err)
	}
}

func TestWebhookFeedsAnHTTPSource(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	s := r.Open(connectortest.Pushed("connector", "http", "address", address, "token_secret", "PASSWORD", "format", "csv")).Connected()
	hook := connectortest.Options("connector", "webhook", "endpoint", "http://"+address, "username", "any", "password_secret", "PASSWORD", "format", "csv", "batch_max_events", "2")
	r.Send(hook, "1", "a", "b,\nc", "d")
	s.Await(3)
	s.Want("a b,\nc d")
}
