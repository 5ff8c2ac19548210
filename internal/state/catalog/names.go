package catalog

import (
	"fmt"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

const (
	// maxName is the most bytes that AMQP can carry in a name or a key. Any bytes will do.
	maxName = 255
	// ReservedPrefix begins the names that only the broker gives out.
	ReservedPrefix = "amq."
	// DefaultExchangeAlias is what permissions and refusals call the exchange with no name. No exchange can be
	// declared by it, so a dead-letter or alternate exchange of that name is taken for the default one.
	DefaultExchangeAlias = "amq.default"
)

// resource names a queue or an exchange, which need not exist.
type resource struct{ kind, vhost, name string }

func (v *vhost) queueNamed(name string) resource    { return resource{"queue", v.name, name} }
func (v *vhost) exchangeNamed(name string) resource { return resource{"exchange", v.name, name} }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (r resource) notFound() error { return refusal.New(refusal.NotFound, "no %s", r) }

func (r resource) checkNotReserved() error {
	if strings.HasPrefix(r.name, ReservedPrefix) {
		return refusal.New(refusal.Denied, "%s name '%s' contains reserved prefix 'amq.*'", r.kind, r.name)
	}
	return nil
}

func checkName(kind, name string) error {
	if name == "" {
		return refusal.New(refusal.Precondition, "%s name is empty", kind)
	}
	return checkLength(kind+" name", name, maxName)
}

func checkLength(what, text string, limit int) error {
	if len(text) > limit {
		return refusal.New(refusal.Precondition, "%s is %d bytes long, and the limit is %d", what, len(text), limit)
	}
	return nil
}

func checkNotDefault(exchange string) error {
	if exchange == "" {
		return refusal.New(refusal.Denied, "operation not permitted on the default exchange")
	}
	return nil
}

// withoutLineBreaks cleans a name for declare, delete, bind and unbind. Like RabbitMQ, publishing
// and reading take a name as it is.
var withoutLineBreaks = strings.NewReplacer("\r", "", "\n", "").Replace
