package catalog

// Rights tell beforehand what one user's permissions allow, in any vhost. One goroutine uses them at a time.
type Rights struct {
	catalog *Catalog
	user    string
	clients map[string]*Access // by vhost, and nil where the user has no permissions
}

// RightsOf is for a user who need not exist.
func (c *Catalog) RightsOf(user string) *Rights { return &Rights{c, user, map[string]*Access{}} }

func (r *Rights) clientIn(vhost string) *Access {
	cl, known := r.clients[vhost]
	if !known {
		cl, _ = r.catalog.Connect(r.user, vhost)
		r.clients[vhost] = cl
	}
	return cl
}

func (r *Rights) may(need permission, subject resource) bool {
	cl := r.clientIn(subject.vhost)
	return cl != nil && cl.check(need, subject) == nil
}

// MayDeclare is for a queue or an exchange, as kind says.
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

// MayReadExchange says whether the user may have the messages that come to an exchange with a key. For the default
// exchange, that is to read the queue which the key names.
func (r *Rights) MayReadExchange(vhost, name, key string) bool {
	if name == "" {
		return r.MayReadQueue(vhost, key)
	}
	if !r.may(read, resource{"exchange", vhost, name}) {
		return false
	}
	cl := r.clientIn(vhost)
	var x *exchange
	r.catalog.read(func() { x = cl.vhost.exchanges[name] })
	return cl.checkTopic(cl.topicGuard(x), read, []byte(key)) == nil
}

// MayBind says whether the user may bind some queue to an exchange with a key.
func (r *Rights) MayBind(vhost, exchange, key string) bool {
	if exchange == "" || !r.MayReadExchange(vhost, exchange, key) {
		return false
	}
	granted := r.clientIn(vhost).grant
	return granted != nil && granted.permissions.Write != ""
}
