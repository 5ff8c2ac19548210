package definitions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A section is one of the lists in a file.
type section struct {
	name     string
	ofVhost  bool     // it is part of a single vhost's definitions too
	required []string // of each entry
	add      func(d *catalog.Definitions, e *Entry, vhost string)
}

var sections = []section{
	{"vhosts", false, []string{"name"}, func(d *catalog.Definitions, e *Entry, _ string) {
		d.Vhosts = append(d.Vhosts, e.Vhost(catalog.Vhost{Name: e.Text("name"), InheritsQueueType: e.Flag(InheritsQueueType, false)}))
		d.VhostLimits = e.AppendLimits(d.VhostLimits, e.Text("name"))
	}},
	{"users", false, []string{"name"}, func(d *catalog.Definitions, e *Entry, _ string) {
		u := e.User(e.Text("name"))
		u.Credential.MayBeUnusable = true
		d.Users = append(d.Users, u)
		d.UserLimits = e.AppendLimits(d.UserLimits, e.Text("name"))
	}},
	{"permissions", false, []string{"vhost", "user"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		d.Grants = append(d.Grants, e.Grant(vhost, e.Text("user")))
	}},
	{"topic_permissions", false, []string{"vhost", "user"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		d.TopicGrants = append(d.TopicGrants, e.TopicGrant(vhost, e.Text("user")))
	}},
	{"global_parameters", false, []string{"name"}, func(d *catalog.Definitions, e *Entry, _ string) {
		if name := e.Text("name"); name != catalog.ClusterIDParameter { // which is the other broker's identity
			d.Parameters = append(d.Parameters, e.GlobalParameter(name))
		}
	}},
	{"parameters", true, []string{"component", "name"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		before := len(d.Policies)
		e.AddParameter(d, e.Text("component"), vhost, e.Text("name"))
		e.statedReach(d.Policies[before:])
	}},
	{"policies", true, []string{"name"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		d.Policies = append(d.Policies, e.Policy(vhost, e.Text("name"), false))
		e.statedReach(d.Policies[len(d.Policies)-1:])
	}},
	{"exchanges", true, []string{"name", "type"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		d.Exchanges = append(d.Exchanges, catalog.In[catalog.ExchangeSpec]{Vhost: vhost, Spec: e.Exchange(e.Text("name"), true)})
	}},
	{"queues", true, []string{"name"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		d.Queues = append(d.Queues, catalog.In[catalog.QueueSpec]{Vhost: vhost, Spec: e.Queue(e.Text("name"), true)})
	}},
	{"bindings", true, []string{"source", "destination", "destination_type"}, func(d *catalog.Definitions, e *Entry, vhost string) {
		kind := e.Text("destination_type")
		if kind != "queue" && kind != "exchange" {
			e.Fail("destination_type", "must be queue or exchange")
		}
		d.Bindings = append(d.Bindings, catalog.In[catalog.Binding]{Vhost: vhost, Spec: e.Binding(e.Text("source"), e.Text("destination"), kind == "exchange")})
	}},
}

// Decode reads a file of definitions, as RabbitMQ or usagi exports them. If a vhost is given, only what can be in one
// is read, and all of it goes there.
func Decode(saved []byte, vhost string) (d catalog.Definitions, err error) {
	text, err := decodeText(saved)
	if err != nil {
		return d, err
	}
	file, err := parseText(text)
	if err != nil {
		return d, err
	}
	if len(text) == 0 {
		return d, refusal.New(refusal.Precondition, "the definitions are empty")
	}
	if len(file.fields) > 0 && !slices.ContainsFunc(sections, func(s section) bool { return file.Has(s.name) }) {
		return d, refusal.New(refusal.Precondition, "these are not definitions: there is no list such as users, vhosts or queues")
	}
	if name := repeatedList(text); name != "" {
		file.Fail(name, "is there twice: make one list of the two")
	}
	for _, s := range sections {
		if vhost != "" && !s.ofVhost {
			continue
		}
		for _, e := range file.Entries(s.name) {
			e.Require(s.required...)
			if vhost == "" && s.ofVhost && !e.Has("vhost") {
				e.Fail("vhost", "is missing: import the definitions of a single vhost into a vhost that you name")
			}
			s.add(&d, e, cmp.Or(vhost, e.Text("vhost")))
			if file.Err() != nil {
				break // the rest could take much memory, for nothing
			}
		}
	}
	if err := file.Err(); err != nil {
		return catalog.Definitions{}, err
	}
	exporterOf(file).implyReach(d.Policies)
	fromRabbitMQ3 := IsRabbitMQ3(file.unquoted("rabbit_version"))
	for i := range d.Queues {
		d.Queues[i].Spec.FromRabbitMQ3 = fromRabbitMQ3
	}
	return d, nil
}

// DecodeEach reads a file as Decode does, but each entry by itself, so that a fault in one hides none in
// another. It visits them in the order in which they depend on each other.
func DecodeEach(saved []byte, visit func(list string, index int, d catalog.Definitions, fault error)) error {
	file, err := Parse(saved)
	if err != nil {
		return err
	}
	from := exporterOf(file)
	for _, s := range sections {
		for i, e := range file.Entries(s.name) {
			var d catalog.Definitions
			e.err, e.path = new(error), ""
			e.Require(s.required...)
			if s.ofVhost {
				e.Require("vhost")
			}
			s.add(&d, e, e.Text("vhost"))
			from.implyReach(d.Policies)
			visit(s.name, i, d, e.Err())
		}
	}
	return file.Err()
}

// IsRabbitMQ3 says whether an export's rabbit_version is from before 4.0, which gave quorum queues a default
// delivery limit and priorities.
func IsRabbitMQ3(version string) bool { return strings.HasPrefix(version, "3.") }
