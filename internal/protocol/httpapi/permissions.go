package httpapi

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (r *request) grants() items {
	return itemsOf(matching(r, definitions.Each(r.scopedDefinitions().Grants, definitions.Grant)))
}

func (r *request) topicGrants() items {
	return itemsOf(matching(r, definitions.Each(r.scopedDefinitions().TopicGrants, definitions.TopicGrant)))
}

// listOfUser is list, unless the path has a {user} who does not exist.
func (r *request) listOfUser(all items) (any, error) {
	if _, found := r.catalog.User(r.PathValue("user")); !found && r.hasWildcard("user") {
		return nil, errNotFound
	}
	return r.list(all)
}

func listPermissions(r *request) (any, error) { return r.listOfUser(r.grants()) }

func showPermissions(r *request) (any, error) { return r.showFirst(r.grants()) }

func listTopicPermissions(r *request) (any, error) { return r.listOfUser(r.topicGrants()) }

// showTopicPermissions replies with a list, since a user may have them for several exchanges.
func showTopicPermissions(r *request) (any, error) {
	found := r.topicGrants()
	if found.count == 0 {
		return nil, errNotFound
	}
	return r.list(found)
}

func putPermissions(r *request) (any, error) {
	return r.putGrant(func(d *catalog.Definitions, body *definitions.Entry, vhost, user string) bool {
		d.Grants = append(d.Grants, body.Grant(vhost, user))
		return r.catalog.MayEnter(catalog.InternalUser(user), vhost)
	})
}

func putTopicPermissions(r *request) (any, error) {
	return r.putGrant(func(d *catalog.Definitions, body *definitions.Entry, vhost, user string) bool {
		d.TopicGrants = append(d.TopicGrants, body.TopicGrant(vhost, user))
		return r.catalog.Administration(catalog.Scope{Vhost: vhost, User: user}).TopicGrants != nil
	})
}

// putGrant serves routes that call the vhost {place}, so that a missing one gets RabbitMQ's 400 and not the usual 404.
func (r *request) putGrant(add func(d *catalog.Definitions, body *definitions.Entry, vhost, user string) (existed bool)) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	var d catalog.Definitions
	existed := add(&d, body, r.PathValue("place"), r.PathValue("user"))
	err = r.define(body, d)
	if refusal.Is(err, refusal.NotFound) {
		err = badRequest("vhost_or_user_not_found")
	}
	return afterPut(existed), err
}

func deletePermissions(r *request) (any, error) {
	if r.grants().count == 0 {
		return nil, errNotFound
	}
	return afterDelete(r.changer().ClearPermissions(r.PathValue("user"), r.vhost()))
}

func deleteTopicPermissions(r *request) (any, error) {
	if r.topicGrants().count == 0 {
		return nil, errNotFound
	}
	if r.hasWildcard("exchange") {
		return afterDelete(r.editor().ClearTopicPermissions(r.PathValue("user"), r.vhost(), r.PathValue("exchange")))
	}
	return afterDelete(r.editor().ClearTopicPermissions(r.PathValue("user"), r.vhost()))
}
