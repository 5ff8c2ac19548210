package migrate

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// What a new node starts with. While these are untouched, nobody has chosen them, so the source's replace them.
const (
	firstUser  = "guest"
	firstVhost = `[{"description":"Default virtual host"}]`
)

// A plan is what is to be imported, first before the messages and last after them.
type plan struct {
	first, last definitionSet
	tallies     []Tally
}

// A planner decides what becomes of each of the source's definitions.
type planner struct {
	*migration
	plan
	login string
	// guestIsNew says that guest has the password that it came with, until the source's guest replaces that.
	guestIsNew, guestReplaced bool
}

func (m *migration) plan(ctx context.Context, theirs definitionSet, login string) (*plan, error) {
	var export map[string]any
	if err := m.node.Get(ctx, nodeclient.Path("definitions"), &export); err != nil {
		return nil, err
	}
	var objections []apitypes.Objection
	if err := m.node.Do(ctx, nodeclient.Request{Method: http.MethodPost, Path: checkPath, Body: theirs}, &objections); err != nil {
		return nil, err
	}
	var guest struct{ Authenticated bool }
	try := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "authenticate"), Body: entry{"username": firstUser, "password": firstUser}}
	if err := m.node.Do(ctx, try, &guest); err != nil {
		return nil, err
	}
	p, ours := planner{migration: m, plan: plan{first: definitionSet{}, last: definitionSet{}}, login: login, guestIsNew: guest.Authenticated}, definitionsOf(export)
	for _, k := range kinds {
		here, against := map[string]entry{}, map[int]apitypes.Objection{}
		for _, e := range ours[k.list] {
			here[e.fingerprint(k.key)] = e
		}
		for _, o := range objections {
			if o.List == k.list {
				against[o.Index] = o
			}
		}
		tally := Tally{Kind: k.list}
		for i, e := range theirs[k.list] {
			p.decide(k, e, here[e.fingerprint(k.key)], against[i], &tally)
		}
		if len(theirs[k.list]) > 0 && !m.MessagesOnly {
			p.plan.tallies = append(p.plan.tallies, tally)
		}
	}
	return &p.plan, m.noteRemarks(ctx, p.first)
}

// decide plans one of the source's entries. old is the node's entry with the same key, or nil.
func (p *planner) decide(k kind, e, old entry, o apitypes.Objection, tally *Tally) {
	subject := k.describe(e)
	for _, name := range o.Inert {
		p.missing.add(fmt.Sprintf("'%s' is kept, but has no effect", name), subject)
	}
	definition := entryOf(e["definition"])
	if k.list == "parameters" {
		definition = entryOf(entryOf(e["value"])["definition"])
	}
	for _, key := range o.UnknownKeys {
		delete(definition, key)
	}
	emptied := o.UnknownKeys != nil && len(definition) == 0
	if emptied {
		maps.Copy(definition, placeholder)
	}
	if old != nil && p.keepsOld(k, e, old) {
		tally.Here++
		return
	}
	for _, key := range o.UnknownKeys {
		p.refused.add(fmt.Sprintf("'%s' is no policy key here", key), subject)
	}
	if o.Refusal != "" {
		p.refused.add(strings.TrimPrefix(o.Refusal, subject+": "), subject)
	}
	to := p.first
	switch shovel := k.list == "parameters" && e.text("component") == "shovel"; {
	case p.MessagesOnly:
		to = nil
	case o.Refusal != "":
		to = nil
		if definition != nil {
			p.notes.add("Where a policy is left out, the next that matches governs its queues, though it did not at the source", subject)
		}
	case emptied:
		p.notes.add("Policies with no key that usagi knows come with one that does nothing, so that those below them stay out of force", subject)
	case shovel && !p.AllShovels && namesAHost(entryOf(e["value"])):
		p.notes.add("Shovels that name a host are left out, since they would run twice. Bring them with --shovels, just before the source stops", subject)
		to = nil
	case shovel:
		p.notes.add("Shovels start here once the messages have moved, and run at the source too until it stops", subject)
		to = p.last
		if p.login != "" {
			p.notes.add(fmt.Sprintf("Within this broker, shovels act as user '%s', who imports them and needs permissions for that", p.login), subject)
		}
	}
	switch {
	case to == nil:
		tally.LeftOut++
		return
	case old != nil:
		tally.Replaced++
		p.notes.add("The source's definitions replace these", subject)
	default:
		tally.Added++
	}
	to[k.list] = append(to[k.list], e)
}

// keepsOld says whether the node's entry stays. A policy that differs only in which queues it applies to does not.
func (p *planner) keepsOld(k kind, e, old entry) bool {
	if e.fingerprint(k.compared) != old.fingerprint(k.compared) {
		return !p.replaces(k, e, old)
	}
	return p.MessagesOnly || e["passes_over"] == nil || e.fingerprint(definitions.ReachFieldNames) == old.fingerprint(definitions.ReachFieldNames)
}

// replaces says whether an entry is to take the place of one that differs, and notes it if not.
func (p *planner) replaces(k kind, e, old entry) bool {
	user := k.list == "users"
	switch {
	case p.MessagesOnly:
	case k.immutable:
		p.notes.add("These are declared otherwise here, and stay so", k.describe(e))
	case user && e.text("name") == p.login:
		p.notes.add("The login that this command uses keeps its password and tags here", k.describe(e))
	case user && e.text("name") == firstUser && p.guestIsNew:
		p.guestReplaced = true
		return true
	case p.Overwrite, e.text("user") == firstUser && p.guestReplaced, k.list == "vhosts" && isFirstVhost(old):
		return true
	default:
		p.notes.add("These differ here, and stay as they are unless --overwrite is given", k.describe(e))
	}
	return false
}

// isFirstVhost says whether one of the node's vhosts is as the node made it.
func isFirstVhost(v entry) bool {
	metadata := maps.Clone(entryOf(v["metadata"]))
	if v[definitions.InheritsQueueType] == true {
		delete(metadata, "default_queue_type")
	}
	return entry{"metadata": map[string]any(metadata)}.fingerprint([]string{"metadata"}) == firstVhost
}

// namesAHost says whether a shovel has an end other than the broker that it runs in.
func namesAHost(shovel entry) bool {
	var uris []any
	for _, end := range []any{shovel["src-uri"], shovel["dest-uri"]} {
		if several, ok := end.([]any); ok {
			uris = append(uris, several...)
		} else {
			uris = append(uris, end)
		}
	}
	return slices.ContainsFunc(uris, func(uri any) bool {
		parsed, err := url.Parse(fmt.Sprint(uri))
		return err != nil || parsed.Host != ""
	})
}

func (m *migration) define(ctx context.Context, f definitionSet) error {
	if len(f) == 0 {
		return nil
	}
	return m.node.Do(ctx, nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("definitions"), Body: f}, nil)
}
