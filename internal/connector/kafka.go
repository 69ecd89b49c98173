package connector

import (
	"crypto/tls"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirstream/weir/internal/engine/spec"
)

// kafkaCluster is the options that a Kafka source and sink have in common.
type kafkaCluster struct {
	credentials
	servers, topic, mechanism string
	tls                       bool
}

func readKafkaCluster(r *spec.OptionReader) kafkaCluster {
	const example = "127.0.0.1:9092"
	k := kafkaCluster{servers: r.Required("bootstrap_servers", example), topic: r.Required("topic", "events")}
	if strings.ContainsAny(k.servers, "/@") || k.servers != "" && len(splitList(k.servers)) == 0 {
		r.Fail("bootstrap_servers", "bootstrap_servers is a list of hosts and ports, such as '"+example+"'")
	}
	k.readLogin(r)
	k.readTLS(r)
	k.tls = r.Bool("tls", false) || k.wantsTLS()
	k.mechanism = r.Choice("sasl_mechanism", "plain", "plain", "scram-sha-256", "scram-sha-512")
	return k
}

// client makes a client, which connects when it is first used.
func (k *kafkaCluster) client(host *Host, options ...kgo.Opt) (*kgo.Client, *secrets, error) {
	secrets, err := k.fetch(host)
	if err != nil {
		return nil, nil, err
	}
	options = append(options, kgo.SeedBrokers(splitList(host.Expand(k.servers))...), kgo.ClientID("weir-"+host.Node),
		kgo.DisableClientMetrics(), kgo.DialTimeout(patience))
	if secrets.tls != nil {
		options = append(options, kgo.DialTLSConfig(secrets.tls))
	} else if k.tls {
		options = append(options, kgo.DialTLSConfig(&tls.Config{MinVersion: tls.VersionTLS12}))
	}
	switch login := (scram.Auth{User: k.username, Pass: secrets.password}); {
	case k.username == "":
	case k.mechanism == "plain":
		options = append(options, kgo.SASL(plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism()))
	case k.mechanism == "scram-sha-256":
		options = append(options, kgo.SASL(login.AsSha256Mechanism()))
	default:
		options = append(options, kgo.SASL(login.AsSha512Mechanism()))
	}
	client, err := kgo.NewClient(options...)
	return client, secrets, secrets.scrub(err)
}
