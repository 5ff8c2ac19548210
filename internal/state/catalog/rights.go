package catalog

import "github.com/usagi-mq/usagi/internal/format/apitypes"

// Rights tell beforehand what one principal's permissions allow, in any vhost. One goroutine uses them at a time.
type Rights struct {
	catalog *Catalog
	who     Principal
	byVhost map[string]*Access // by vhost, and nil where the user has no permissions
}

// RightsOf returns a principal's Rights.
func (c *Catalog) RightsOf(who Principal) *Rights { return &Rights{c, who, map[string]*Access{}} }

func (r *Rights) accessIn(vhost string) *Access {
	a, known := r.byVhost[vhost]
	if !known {
		a, _ = r.catalog.Connect(r.who, vhost)
		r.byVhost[vhost] = a
	}
	return a
}

func (r *Rights) may(need permission, subject resource) bool {
	a := r.accessIn(subject.vhost)
	return a != nil && a.check(need, subject) == nil
}

// Permitted says what the user may do with a queue or an exchange of some name. For an empty name, it says whether
// there is any name for which they may.
func (r *Rights) Permitted(vhost, name string) apitypes.Permitted {
	may := func(need permission) bool {
		if name != "" {
			return r.may(need, resource{"name", vhost, name})
		}
		a := r.accessIn(vhost)
		if a == nil {
			return false
		}
		a.refresh()
		return a.grant != nil && a.grant.patterns[need].source != "" && a.grant.patterns[need].source != "^$"
	}
	return apitypes.Permitted{Configure: may(configure), Write: may(write), Read: may(read)}
}

// MayDeclare says whether the user may declare a queue or an exchange, as kind says.
func (r *Rights) MayDeclare(vhost, kind, name string) bool {
	return IsDeclarable(name) && r.may(configure, resource{kind, vhost, name})
}

// IsDeclarable says whether anybody can declare a queue or an exchange by a name.
func IsDeclarable(name string) bool {
	return name != "" && name == withoutLineBreaks(name) && resource{name: name}.checkNotReserved() == nil
}

// MayReadQueue says whether the user may see the messages of a queue.
func (r *Rights) MayReadQueue(vhost, name string) bool {
	return r.may(read, resource{"queue", vhost, name})
}

// MayReadExchange says whether the user may see the messages that come to an exchange with a key. For the default exchange,
// that means reading the queue which the key names.
func (r *Rights) MayReadExchange(vhost, name, key string) bool {
	if name == "" {
		return r.MayReadQueue(vhost, key)
	}
	if !r.may(read, resource{"exchange", vhost, name}) {
		return false
	}
	a := r.accessIn(vhost)
	var x *exchange
	r.catalog.read(func() { x = a.vhost.exchanges[name] })
	return a.checkTopic(a.topicChecker(x), read, []byte(key)) == nil
}

// MayBind says whether the user may bind some queue to an exchange with a key.
func (r *Rights) MayBind(vhost, exchange, key string) bool {
	if exchange == "" || !r.MayReadExchange(vhost, exchange, key) {
		return false
	}
	granted := r.accessIn(vhost).grant
	return granted != nil && granted.permissions.Write != ""
}
