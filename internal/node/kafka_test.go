package node

import (
	"crypto/tls"
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/usagi-mq/usagi/internal/config"
)

func (s *site) kafka(secure *tls.Config) *kgo.Client {
	c, err := kgo.NewClient(kgo.SeedBrokers(s.address(config.Kafka, secure != nil)), kgo.DialTLSConfig(secure),
		kgo.SASL(plain.Auth{User: "app", Pass: "secret"}.AsMechanism()))
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return c
}

func TestKafkasClientsComeByTLSAndAreSentToTheAdvertisedAddress(t *testing.T) {
	s, root := secureSite(t)
	s.start(amqps, "kafka.listeners.tcp.1 = "+anyPort, "kafka.listeners.ssl.1 = "+anyPort, "kafka.advertised.tcp = 127.0.0.1:19092",
		"default_vhost = shop", "default_user = app", "default_pass = secret")
	c := s.kafka(client(root))
	_, err := kadm.NewClient(c).CreateTopic(t.Context(), 1, 1, nil, "t")
	must(t, err)
	must(t, c.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr())
	if state, _ := s.core.Inspect(s.core.Catalog().Queue("shop", "t-0")); state.NextOffset != 1 {
		t.Errorf("the partition is %+v", state)
	}
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), s.kafka(nil).SeedBrokers()[0])
	must(t, err)
	if net.JoinHostPort(metadata.Brokers[0].Host, strconv.Itoa(int(metadata.Brokers[0].Port))) != "127.0.0.1:19092" {
		t.Errorf("a client without TLS is sent to %+v", metadata.Brokers)
	}
}
