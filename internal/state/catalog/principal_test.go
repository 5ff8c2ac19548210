package catalog

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var allOfRoot = map[string]Permissions{"/": {everything, everything, everything}}

func TestAPrincipalWithoutANameOrAKindMayDoNothing(t *testing.T) {
	n := newNode(t)
	tags := []string{administratorTag, impersonatorTag}
	for _, p := range []Principal{
		{}, InternalUser(""), {Name: "guest", Tags: tags, Permissions: allOfRoot},
		{Kind: KindInternal, Tags: tags}, {Kind: KindExternal, Tags: tags, Permissions: allOfRoot},
	} {
		n.refused(errOf(n.Connect(p, "/")), refusal.NotAllowed, "access to vhost '/' refused for user '"+p.Name+"'")
		if p.IsOwner() || p.HasAnyTag(tags...) || n.MayEnter(p, "/") || n.RightsOf(p).Permitted("/", "") != (apitypes.Permitted{}) {
			t.Errorf("%#v has some right", p)
		}
		d := Definitions{Shovels: []Shovel{{Vhost: "/", Name: "s", Value: "{}"}}}
		d.DefinedBy(p, true)
		n.ok(n.Define(d))
		if s, _ := n.restart().Shovel("/", "s"); n.CheckDefiner(s.Definer, "/", false) == nil || s.Definer.Is(p) {
			t.Errorf("a shovel of %#v may run", p)
		}
	}
}

func TestOnlyTheOwnersShovelIsTheOwnersAfterARestart(t *testing.T) {
	n := newNode(t)
	d := Definitions{Shovels: []Shovel{{Vhost: "/", Name: "s", Value: "{}", Definer: Definer{Exists: true}}}}
	n.refused(n.put(d), refusal.NotFound, "user '' not found")
	d.DefinedBy(Owner, true)
	n.ok(n.Define(d))
	if s, _ := n.restart().Shovel("/", "s"); !s.Definer.Is(Owner) || n.CheckDefiner(s.Definer, "/", true) != nil {
		t.Errorf("the definer is %+v", s.Definer)
	}
}

func TestAnExternalUserHasNothingOfAnInternalOneWithTheSameName(t *testing.T) {
	n := newNode(t)
	n.ok(n.PutUser("guest", "guest", []string{administratorTag, impersonatorTag}))
	n.ok(n.AddVhost("other"))
	n.ok(n.SetPermissions("guest", "other", allOfRoot["/"]))
	namesake := Principal{Kind: KindExternal, Name: "guest", Permissions: map[string]Permissions{"/": {Configure: "^mine"}}}
	n.refused(errOf(n.Connect(namesake, "other")), refusal.NotAllowed, "access to vhost 'other' refused for user 'guest'")
	access, err := n.Connect(namesake, "/")
	n.ok(err)
	n.refused(errOf(access.DeclareQueue(QueueSpec{Name: "q"})), refusal.Denied, "configure access to queue 'q' IV refused for user 'guest'")
	if access.MayImpersonate() || (Definer{Name: "guest", Exists: true}).Is(namesake) {
		t.Error("it has the internal user's tags or shovels")
	}

	n.ok(n.DeleteUsers([]string{"guest"}, false))
	n.ok(errors.Join(access.CheckAccess(), errOf(access.DeclareQueue(QueueSpec{Name: "mine"}))))
	n.ok(n.DeleteVhost("/"))
	n.refused(errOf(access.DeclareQueue(QueueSpec{Name: "mine"})), refusal.Denied, "configure access to queue 'mine' IV refused for user 'guest'")
}

func TestAnExpiredLoginIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		ann := Principal{Kind: KindExternal, Name: "ann", Permissions: allOfRoot, Expires: time.Now().Add(time.Hour)}
		access, err := n.Connect(ann, "/")
		n.ok(errors.Join(err, access.CheckAccess(), errOf(n.Refresh(ann))))
		time.Sleep(time.Hour)
		for _, err := range []error{errOf(n.Connect(ann, "/")), access.CheckAccess(), errOf(n.Refresh(ann))} {
			n.refused(err, refusal.NotAllowed, "the login of user 'ann' has expired")
		}
	})
}

func TestALoginFollowsItsUsersTagsUntilThePasswordChanges(t *testing.T) {
	n := newNode(t)
	guest, err := n.Authenticate("", "guest", "guest")
	n.ok(err)
	if printed := fmt.Sprintf("%v %+v", guest, &guest); strings.Contains(printed, guest.passwordHash) {
		t.Errorf("the hash is in %q", printed)
	}
	n.ok(n.Define(Definitions{Users: []User{{Name: "guest", Tags: []string{policymakerTag}}}}))
	if now, err := n.Refresh(guest); err != nil || now.HasAnyTag(administratorTag) || !now.HasAnyTag(policymakerTag) {
		t.Errorf("it has the tags %v, and %v", now.Tags, err)
	}
	n.ok(n.PutUser("guest", "other", nil))
	n.refused(errOf(n.Refresh(guest)), refusal.Denied, "the user is gone, or has another password")
}
