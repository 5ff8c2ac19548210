package httpapi

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func whoami(r *request) (any, error) {
	return r.show(object{"name": r.caller.Name, "tags": r.caller.Tags, "is_internal_user": !r.caller.IsExternal()})
}

func (r *request) users() items {
	return itemsOf(matching(r, definitions.Users(r.catalog.Accounts(r.PathValue("name")))))
}

func listUsers(r *request) (any, error) { return r.list(r.users()) }

func showUser(r *request) (any, error) { return r.showFirst(r.users()) }

func listUsersWithoutPermissions(r *request) (any, error) {
	d, permitted := r.scopedDefinitions(), map[string]bool{}
	for _, g := range d.Grants {
		permitted[g.User] = true
	}
	d.Users = slices.DeleteFunc(d.Users, func(u catalog.User) bool { return permitted[u.Name] })
	return r.list(itemsOf(definitions.Users(d)))
}

// checkUnprotected lets only the owner change a user who has the tag "protected".
func (r *request) checkUnprotected(name string) error {
	if u, _ := r.catalog.User(name); slices.Contains(u.Tags, "protected") && !r.caller.IsOwner() {
		return badRequest("Protected users cannot be modified via the HTTP API")
	}
	return nil
}

// keepsAdministrator says whether a change must leave an administrator. The owner's need not, since the owner can always get
// back in.
func (r *request) keepsAdministrator() bool { return !r.caller.IsOwner() }

func putUser(r *request) (any, error) {
	name := r.PathValue("name")
	body, err := r.body()
	if err := cmp.Or(err, r.checkUnprotected(name)); err != nil {
		return nil, err
	}
	body.Require("tags")
	_, existed := r.catalog.User(name)
	return afterPut(existed), r.define(body, catalog.Definitions{Users: []catalog.User{body.User(name)}, UserLimits: body.AppendLimits(nil, name)})
}

func deleteUser(r *request) (any, error) {
	name := r.PathValue("name")
	if err := r.checkUnprotected(name); err != nil {
		return nil, err
	}
	if _, found := r.catalog.User(name); !found {
		return nil, errNotFound
	}
	return noContent, r.changer().DeleteUsers([]string{name}, r.keepsAdministrator())
}

func deleteUsers(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Require("users")
	names := body.Words("users")
	err = body.Err()
	for _, name := range names {
		err = cmp.Or(err, r.checkUnprotected(name))
	}
	if err != nil {
		return nil, err
	}
	return noContent, r.editor().DeleteUsers(names, r.keepsAdministrator())
}

func hashPassword(r *request) (any, error) {
	return object{"ok": catalog.PortableHash(r.PathValue("password"))}, nil
}
