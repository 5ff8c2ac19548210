package catalog

import (
	"cmp"
	"maps"
	"strings"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// TopicGrant narrows a user's use of one topic exchange to some routing keys: Write is for
// publishing, and Read for binding. Without one, any key will do. In the patterns, {username} and
// {vhost} stand for those names.
type TopicGrant struct{ User, Vhost, Exchange, Write, Read string }

type topicKey struct{ user, exchange string }

func (t *TopicGrant) pattern(need permission) pattern {
	source := t.Read
	if need == write {
		source = t.Write
	}
	return newPattern(strings.NewReplacer("{username}", regexp2.Escape(t.User), "{vhost}", regexp2.Escape(t.Vhost)).Replace(source))
}

func (t TopicGrant) check() error {
	return cmp.Or(
		checkLength("exchange name", t.Exchange, maxName), t.pattern(write).check("write pattern"), t.pattern(read).check("read pattern"),
	)
}

// ClearTopicPermissions lifts a user's topic permissions in a vhost, for the exchanges that are
// named, or for all if none is.
func (e *Editor) ClearTopicPermissions(user, vhost string, exchanges ...string) error {
	return e.changePermissions(user, vhost, &clearTopicPermissions{vhost, user, exchanges})
}

func (v *vhost) clearTopics(user string) {
	maps.DeleteFunc(v.topics, func(key topicKey, _ *TopicGrant) bool { return key.user == user })
}

// A topicChecker applies one TopicGrant, and caches the keys that it has allowed.
type topicChecker struct {
	grant    *TopicGrant
	patterns [3]pattern
	allowed  [3]names
}

// topicChecker returns nil if the user may use any key with an exchange. Only internal users have topic permissions.
func (g *permissionChecker) topicChecker(x *exchange) *topicChecker {
	var grant *TopicGrant
	if x != nil && x.Type == "topic" && g.who.IsInternal() {
		g.catalog.read(func() { grant = g.vhost.topics[topicKey{g.who.Name, x.Name}] })
	}
	if grant == nil {
		return nil
	}
	if known := g.topics[x.Name]; known != nil && known.grant == grant {
		return known
	}
	if g.topics == nil {
		g.topics = map[string]*topicChecker{}
	}
	g.topics[x.Name] = &topicChecker{grant: grant, patterns: [...]pattern{write: grant.pattern(write), read: grant.pattern(read)}}
	return g.topics[x.Name]
}

func (g *permissionChecker) checkTopic(t *topicChecker, need permission, key []byte) error {
	if t == nil || t.patterns[need].source == everything {
		return nil
	}
	if _, known := t.allowed[need][string(key)]; known {
		return nil
	}
	topic := resource{"topic", g.vhost.name, string(key)}
	if !g.permits(t.patterns[need], need, topic) {
		return refusal.New(refusal.Denied, "%s access to topic '%s' in %s refused for user '%s'",
			need, topic.name, g.vhost.exchangeNamed(t.grant.Exchange), g.who.Name)
	}
	t.allowed[need].remember(topic.name)
	return nil
}
