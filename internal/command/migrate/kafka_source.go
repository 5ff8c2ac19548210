package migrate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
)

// KafkaSource says how to reach a Kafka.
type KafkaSource struct {
	// Brokers are some HOST:PORT, with commas between them.
	Brokers string
	// User is empty for no login. Mechanism is empty for PLAIN.
	User, Password, Mechanism string
	// Any of the three files implies TLS.
	TLS                       bool
	CAFile, CertFile, KeyFile string
}

type kafkaClient struct {
	*kgo.Client
	admin *kadm.Client
}

// connect checks the settings. The first request makes the first connection.
func (s KafkaSource) connect(wait time.Duration) (*kafkaClient, error) {
	brokers := strings.Fields(strings.ReplaceAll(s.Brokers, ",", " "))
	if len(brokers) == 0 || strings.ContainsAny(s.Brokers, "@/") { // it is not quoted, since it may have a password
		return nil, errors.New("--from-kafka must be HOST:PORT, or several with commas between them. For a login and TLS see --from-user and --from-tls")
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.ClientID("usagi-migrate"), kgo.DisableClientMetrics(), kgo.RetryTimeout(max(wait, time.Second)),
		kgo.MetadataMinAge(retryEvery / 2), // so that each round learns of new leaders
	}
	if s.User != "" || s.Mechanism != "" {
		mechanism, err := s.mechanism()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	if s.TLS || s.CAFile+s.CertFile+s.KeyFile != "" {
		config, err := s.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("--from-kafka: %w", err)
	}
	return &kafkaClient{client, kadm.NewClient(client)}, nil
}

func (s KafkaSource) mechanism() (sasl.Mechanism, error) {
	if s.User == "" || s.Password == "" {
		return nil, errors.New("a login at the source needs both --from-user and the variable USAGI_FROM_PASSWORD")
	}
	switch strings.ToUpper(s.Mechanism) {
	case "", "PLAIN":
		return saslplain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("--from-sasl is %q, but must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", s.Mechanism)
}

func (s KafkaSource) tlsConfig() (_ *tls.Config, err error) {
	config := new(tls.Config)
	if s.CAFile != "" {
		config.RootCAs, err = nodeclient.Authorities(s.CAFile)
		if err != nil {
			return nil, err
		}
	}
	if s.CertFile+s.KeyFile != "" {
		certificate, err := readKeyPair(cmp.Or(s.CertFile, s.KeyFile), cmp.Or(s.KeyFile, s.CertFile))
		if err != nil {
			return nil, fmt.Errorf("cannot read --from-cert-file and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// sourceError says which side has failed, and what may be wrong with the way in.
func sourceError(ctx context.Context, doing string, err error) error {
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errInterrupted
	case hungUp || errors.Is(err, io.EOF):
		return fmt.Errorf("the source hung up when asked to %s: does it need --from-tls, or --from-user, or another password?", doing)
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the source refuses the login; check the user, the password and --from-sasl: %w", err)
	}
	return fmt.Errorf("the source failed to %s: %w", doing, err)
}

// findUnbrought names what the source has beside topics and groups. One that cannot say, or will not, is taken to have none.
func (m *kafkaMigration) findUnbrought(ctx context.Context) error {
	everyACL := kmsg.NewPtrDescribeACLsRequest()
	everyACL.ResourceType, everyACL.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	everyACL.Operation, everyACL.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	if acls, err := everyACL.RequestWith(ctx, m.source); err == nil {
		for _, resource := range acls.Resources {
			for _, acl := range resource.ACLs {
				m.missing.add("ACLs are not brought: give these their permissions with 'usagi ctl set_permissions'", acl.Principal)
			}
		}
	}
	users, _ := m.source.admin.DescribeUserSCRAMs(ctx)
	for name, user := range users {
		if user.Err == nil {
			m.missing.add("Kafka gives out no passwords: add these users with 'usagi ctl add_user'", name)
		}
	}
	quotas, _ := m.source.admin.DescribeClientQuotas(ctx, false, nil)
	for _, quota := range quotas {
		m.missing.add("usagi has no quotas for Kafka's clients", quota.Entity.String())
	}
	return nil
}
