package api

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"slices"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/definitions"
	"github.com/usagi-mq/usagi/internal/refusal"
)

func whoami(r *request) (any, error) {
	return r.show(object{"name": r.caller.name, "tags": r.caller.tags, "is_internal_user": true})
}

func (r *request) users() []view { return r.matching(definitions.Users(r.catalog.Administration())) }

func listUsers(r *request) (any, error) { return r.list(r.users()) }

func showUser(r *request) (any, error) { return r.showFirst(r.users()) }

func listUsersWithoutPermissions(r *request) (any, error) {
	d, permitted := r.catalog.Administration(), map[string]bool{}
	for _, g := range d.Grants {
		permitted[g.User] = true
	}
	d.Users = slices.DeleteFunc(d.Users, func(u catalog.User) bool { return permitted[u.Name] })
	return r.list(r.matching(definitions.Users(d)))
}

// checkUnprotected keeps the users that have the tag "protected" for the owner to change.
func (r *request) checkUnprotected(name string) error {
	if u, _ := r.catalog.User(name); slices.Contains(u.Tags, "protected") && r.caller.name != catalog.Owner {
		return badRequest("Protected users cannot be modified via the HTTP API")
	}
	return nil
}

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
	if err := r.checkUnprotected(r.PathValue("name")); err != nil {
		return nil, err
	}
	return afterDelete(r.catalog.DeleteUser(r.PathValue("name")))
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
	for _, name := range names {
		if err := r.catalog.DeleteUser(name); err != nil && !refusal.Is(err, refusal.NotFound) {
			return nil, err
		}
	}
	return noContent, nil
}

// hashPassword gives RabbitMQ's salted SHA-256, which serves as a password_hash in either broker.
func hashPassword(r *request) (any, error) {
	salt := make([]byte, 4)
	rand.Read(salt)
	digest := sha256.Sum256(slices.Concat(salt, []byte(r.PathValue("password"))))
	return object{"ok": base64.StdEncoding.EncodeToString(slices.Concat(salt, digest[:]))}, nil
}
