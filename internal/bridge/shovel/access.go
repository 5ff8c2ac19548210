package shovel

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// CheckPermissions refuses a shovel that can be seen to ask for more than its definer may have. All of it is checked again as the
// shovel runs, since rights change and so do the addresses of names.
func CheckPermissions(b *broker.Broker, s catalog.Shovel) error {
	if !s.Definer.Exists {
		return refusal.New(refusal.Precondition, "only an internal user may define a shovel, and user '%s' is none", s.Definer.Name)
	}
	spec, err := definitions.ParseShovel(s.Value)
	if err != nil {
		return err
	}
	for _, end := range spec.Ends() {
		for _, uri := range end.URIs {
			if err := checkURI(b, s, uri); err != nil {
				return refusal.New(refusal.Precondition, "value.%suri is refused: %v", end.Prefix, err)
			}
		}
	}
	return nil
}

func checkURI(b *broker.Broker, s catalog.Shovel, uri definitions.URI) error {
	host, _, _ := net.SplitHostPort(uri.Address)
	address, _ := netip.ParseAddr(host)
	switch _, exists := b.Catalog().Vhost(uri.Vhost); {
	case uri.Local() && !exists && s.Definer.Owner:
		return fmt.Errorf("there is no vhost '%s'", uri.Vhost)
	case uri.Local() && !b.Catalog().MayEnter(s.Definer.Principal(), uri.Vhost):
		return fmt.Errorf("user '%s' may not connect to vhost '%s'", s.Definer.Name, uri.Vhost)
	case uri.UsesKey() && b.Catalog().CheckDefiner(s.Definer, s.Vhost, true) != nil:
		return fmt.Errorf("only an administrator may give a certfile or a keyfile, and user '%s' is none", s.Definer.Name)
	case host == "localhost" || address.IsLoopback() || address.IsUnspecified():
		return checkLoopback(b, s.Definer, uri)
	}
	return nil
}

// checkLoopback is for a URI that leads to this machine, where a broker would take the shovel for somebody on it.
func checkLoopback(b *broker.Broker, definer catalog.Definer, uri definitions.URI) error {
	const rule = "so only an administrator on this machine may define that. Give another user, or amqp:// for this broker"
	switch loopbackUsers := b.Options().LoopbackUsers; {
	case definer.Loopback || len(loopbackUsers) == 0:
		return nil
	case slices.Contains(uri.Mechanisms, definitions.External):
		return fmt.Errorf("a certificate may stand for a user who can only connect via localhost, %s", rule)
	case slices.Contains(loopbackUsers, uri.User):
		return fmt.Errorf("user '%s' can only connect via localhost, %s", uri.User, rule)
	}
	return nil
}

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
