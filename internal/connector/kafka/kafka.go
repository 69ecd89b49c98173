// Package kafka reads and writes Kafka topics.
package kafka

import (
	"crypto/tls"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/spec"
)

// cluster is the options that a Kafka source and sink have in common.
type cluster struct {
	connector.Credentials
	servers, topic, mechanism string
	tls                       bool
}

func readCluster(r *spec.OptionReader) cluster {
	const example = "127.0.0.1:9092"
	k := cluster{servers: r.Required("bootstrap_servers", example), topic: r.Required("topic", "events")}
	if strings.ContainsAny(k.servers, "/@") || k.servers != "" && len(connector.SplitList(k.servers)) == 0 {
		r.Fail("bootstrap_servers", "bootstrap_servers is a list of hosts and ports, such as '"+example+"'")
	}
	k.ReadLogin(r)
	k.ReadTLS(r)
	k.tls = r.Bool("tls", false) || k.WantsTLS()
	k.mechanism = r.Choice("sasl_mechanism", "plain", "plain", "scram-sha-256", "scram-sha-512")
	return k
}

// client makes a client, which connects when it is first used.
func (k *cluster) client(host *connector.Host, options ...kgo.Opt) (*kgo.Client, *connector.Secrets, error) {
	secrets, err := k.Fetch(host)
	if err != nil {
		return nil, nil, err
	}
	options = append(options, kgo.SeedBrokers(connector.SplitList(host.Expand(k.servers))...), kgo.ClientID("weir-"+host.Node),
		kgo.DisableClientMetrics(), kgo.DialTimeout(connector.Patience))
	if secrets.Tls != nil {
		options = append(options, kgo.DialTLSConfig(secrets.Tls))
	} else if k.tls {
		options = append(options, kgo.DialTLSConfig(&tls.Config{MinVersion: tls.VersionTLS12}))
	}
	switch login := (scram.Auth{User: k.Username, Pass: secrets.Password}); {
	case k.Username == "":
	case k.mechanism == "plain":
		options = append(options, kgo.SASL(plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism()))
	case k.mechanism == "scram-sha-256":
		options = append(options, kgo.SASL(login.AsSha256Mechanism()))
	default:
		options = append(options, kgo.SASL(login.AsSha512Mechanism()))
	}
	client, err := kgo.NewClient(options...)
	return client, secrets, secrets.Scrub(err)
}
