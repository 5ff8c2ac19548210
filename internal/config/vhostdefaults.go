package config

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// VhostDefaults are what a vhost is given as it is created. Each has a pattern for the names of the vhosts that it is for,
// and is kept under the name that its keys share.
type VhostDefaults struct {
	Users    map[string]*DefaultUser
	Policies map[string]*DefaultPolicy
	Limits   map[string]*DefaultLimits
}

// DefaultUser is a user with permissions in new vhosts.
type DefaultUser struct {
	VhostPattern, Password string
	Tags                   []string
	Configure, Write, Read string
}

// DefaultPolicy is an operator policy of new vhosts.
type DefaultPolicy struct {
	VhostPattern, QueuePattern, ApplyTo string
	Definition                          map[string]int64
}

// DefaultLimits are the limits of new vhosts, by their names in the API.
type DefaultLimits struct {
	VhostPattern string
	Limits       map[string]int64
}

const anyName = ".*"

// namedBy returns the item that an entry is about, whose name is the last part but one of its key. The first such entry adds it.
func namedBy[T any](e entry, items *map[string]*T, initial T) *T {
	parts := split(e.key)
	name := parts[len(parts)-2]
	if *items == nil {
		*items = map[string]*T{}
	}
	if (*items)[name] == nil {
		(*items)[name] = &initial
	}
	return (*items)[name]
}

func (d *draft) defaultUser(e entry) *DefaultUser {
	return namedBy(e, &d.VhostDefaults.Users, DefaultUser{VhostPattern: anyName, Configure: anyName, Write: anyName, Read: anyName})
}

func (d *draft) defaultPolicy(e entry) *DefaultPolicy {
	initial := DefaultPolicy{VhostPattern: anyName, QueuePattern: anyName, ApplyTo: "all", Definition: map[string]int64{}}
	return namedBy(e, &d.VhostDefaults.Policies, initial)
}

func (d *draft) defaultLimits(e entry) *DefaultLimits {
	return namedBy(e, &d.VhostDefaults.Limits, DefaultLimits{VhostPattern: anyName, Limits: map[string]int64{}})
}

// intoNamed is into for a field of the item that the entry's key names.
func intoNamed[Item, T any](item func(*draft, entry) *Item, read reader[T], at func(*Item) *T) setter {
	return func(d *draft, e entry) (err error) {
		*at(item(d, e)), err = read(e.value)
		return err
	}
}

// nameInAPI is the last part of an entry's key, as policies and limits spell it.
func (e entry) nameInAPI() string { return strings.ReplaceAll(e.lastPart(), "_", "-") }

func policySetting(read reader[int64]) setter {
	return func(d *draft, e entry) (err error) {
		d.defaultPolicy(e).Definition[e.nameInAPI()], err = read(e.value)
		return err
	}
}

func vhostLimit(d *draft, e entry) (err error) {
	d.defaultLimits(e).Limits[e.nameInAPI()], err = positive(e.value)
	return err
}

var positive = convert(integer(1, math.MaxInt32), func(n int) int64 { return int64(n) })

func commaSeparated(s string) ([]string, error) {
	return strings.Fields(strings.ReplaceAll(s, ",", " ")), nil
}

// binarySize counts 1KB as 1,024 bytes, as RabbitMQ does in a default policy.
func binarySize(s string) (int64, error) {
	n, ok := SizeLimit(decimalUnit.ReplaceAllString(s, "${1}iB"))
	if !ok {
		return 0, isNot(s, "a size above 0, such as 50000000 or 50MB")
	}
	return n, nil
}

const day = 24 * time.Hour

var (
	durationPart  = regexp.MustCompile(`(\d+(?:\.\d+)?)(ms|[fwdhms]|$)`)
	durationUnits = map[string]time.Duration{
		"f": 14 * day, "w": 7 * day, "d": day, "h": time.Hour, "m": time.Minute, "s": time.Second, "ms": time.Millisecond, "": time.Millisecond,
	}
)

// duration reads a time such as 1d12h, and returns its milliseconds. A number alone is of those.
func duration(least time.Duration) reader[int64] {
	return func(s string) (int64, error) {
		var total float64
		for _, part := range durationPart.FindAllStringSubmatch(s, -1) {
			n, _ := strconv.ParseFloat(part[1], 64) // one that is too large is infinite
			total += n * float64(durationUnits[part[2]])
		}
		if s == "" || durationPart.ReplaceAllString(s, "") != "" || total < float64(least) || total > float64(forever) {
			return 0, isNot(s, "a time from "+least.String()+" to ten years, such as 90s, 1h30m or 7d")
		}
		return time.Duration(total).Milliseconds(), nil
	}
}

var vhostDefaultKeys = []key{
	{name: "default_users.*.vhost_pattern", usual: "`.*`", about: "the vhosts in which the user of that name gets permissions",
		set: intoNamed((*draft).defaultUser, pattern, func(u *DefaultUser) *string { return &u.VhostPattern })},
	{name: "default_users.*.password", usual: "none will do", about: "the password, if the user has to be added", secret: true,
		set: intoNamed((*draft).defaultUser, secret, func(u *DefaultUser) *string { return &u.Password })},
	{name: "default_users.*.tags", about: "and the tags, with commas",
		fromTerm: joined,
		set:      intoNamed((*draft).defaultUser, commaSeparated, func(u *DefaultUser) *[]string { return &u.Tags })},
	{name: "default_users.*.configure", usual: "`.*`", about: "what the user may declare and delete",
		set: intoNamed((*draft).defaultUser, pattern, func(u *DefaultUser) *string { return &u.Configure })},
	{name: "default_users.*.write", usual: "`.*`", about: "and publish to",
		set: intoNamed((*draft).defaultUser, pattern, func(u *DefaultUser) *string { return &u.Write })},
	{name: "default_users.*.read", usual: "`.*`", about: "and read from",
		set: intoNamed((*draft).defaultUser, pattern, func(u *DefaultUser) *string { return &u.Read })},

	{name: "default_policies.operator.*.vhost_pattern", usual: "`.*`", about: "the vhosts that get the operator policy of that name",
		set: intoNamed((*draft).defaultPolicy, pattern, func(p *DefaultPolicy) *string { return &p.VhostPattern })},
	{name: "default_policies.operator.*.queue_pattern", usual: "`.*`", about: "the policy's own pattern",
		set: intoNamed((*draft).defaultPolicy, pattern, func(p *DefaultPolicy) *string { return &p.QueuePattern })},
	{name: "default_policies.operator.*.apply_to", usual: "`all`", about: "or `queues`, `classic_queues`, `quorum_queues`, `streams`",
		set: intoNamed((*draft).defaultPolicy, oneOf("all", "queues", "classic_queues", "quorum_queues", "streams"),
			func(p *DefaultPolicy) *string { return &p.ApplyTo })},
	{name: "default_policies.operator.*.expires", about: "a time, such as `1h30m` or `7d`", set: policySetting(duration(time.Millisecond))},
	{name: "default_policies.operator.*.message_ttl", about: "a time", set: policySetting(duration(0))},
	{name: "default_policies.operator.*.max_length", about: "messages", set: policySetting(positive)},
	{name: "default_policies.operator.*.max_length_bytes", about: "a size, where `1KB` is 1,024 bytes", set: policySetting(binarySize)},
	{name: "default_policies.operator.*.delivery_limit", about: "redeliveries", set: policySetting(positive)},

	{name: "default_limits.vhosts.*.pattern", usual: "`.*`", about: "the vhosts that get these limits; of several sets, the first by name",
		set: intoNamed((*draft).defaultLimits, pattern, func(l *DefaultLimits) *string { return &l.VhostPattern })},
	{name: "default_limits.vhosts.*.max_connections", about: "connections to each", set: vhostLimit},
	{name: "default_limits.vhosts.*.max_queues", about: "queues in each", set: vhostLimit},
}

// finishVhostDefaults drops the policies that set nothing, such as those that were for mirrors.
func (d *draft) finishVhostDefaults() {
	policies := d.VhostDefaults.Policies
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		if len(policies[name].Definition) == 0 {
			delete(policies, name)
			d.notice(entry{where: "default_policies", key: "default_policies.operator." + name}, "is given to no vhost, since none of its settings has an effect")
		}
	}
}
