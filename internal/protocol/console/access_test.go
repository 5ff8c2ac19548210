package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestNoUserIsOfferedWhatWouldBeRefused(t *testing.T) {
	s := start(t)
	s.populate("shop")
	s.api(`PUT exchanges/shop/inner {"internal":true}`, `PUT exchanges/shop/later {"type":"x-delayed-message","arguments":{"x-delayed-type":"fanout"}}`,
		`POST exchanges/shop/later/publish {"routing_key":"","properties":{"headers":{"x-delay":900000}},"payload":"","payload_encoding":"string"}`,
		`PUT operator-policies/shop/lid {"pattern":"dead","definition":{"max-length":9}}`, `PUT queues/shop/lost {"arguments":{"x-dead-letter-exchange":"none"}}`)
	_, err := s.dial("shop", "owner").QueueDeclare("own", false, false, true, false, nil)
	must(t, err)
	for user, rights := range map[string][4]string{
		"reader": {"management", "", "", ".*"}, "writer": {"management", "", ".*", ""}, "narrow": {"policymaker", "^dead$", "^dead$", "^dead$"},
		"watcher": {"monitoring"}, "outsider": {"administrator"}, "all": {"administrator", ".*", ".*", ".*"},
	} {
		s.api(fmt.Sprintf(`PUT users/%s {"password":%[1]q,"tags":%q}`, user, rights[0]))
		if rights[1]+rights[2]+rights[3] != "" {
			s.api(fmt.Sprintf(`PUT permissions/shop/%s {"configure":%q,"write":%q,"read":%q}`, user, rights[1], rights[2], rights[3]))
		}
		t.Run(user, func(t *testing.T) {
			v := s.logIn(user)
			v.TB = t
			v.crawl("", func(address string, _ page) {
				path, _, _ := strings.Cut(address, "?")
				forbidden := map[string]string{"reader": "publish declare-queue declare-exchange create-topic bind", "writer": "purge-queue bind", "outsider": "purge-queue publish bind"}
				if strings.Contains(" "+forbidden[user]+" ", " "+path+" ") && path != "" {
					t.Errorf("%s is offered", address)
				}
			})
		})
	}
	s.logIn("reader").get("queue?vhost=shop&name=dead").says("Your permissions do not allow: Publish, Delete")
	s.logIn("reader").get("delete-queue?vhost=shop&name=dead").is(403).says("You have no configure permission for the queue 'dead'")
	s.logIn("all").get("exchange?vhost=shop&name=amq.topic").omits("Delete")
	s.logIn("all").get("exchange?vhost=shop&name=inner").omits("Publish")
}

func TestAPageWhoseVhostWasRevokedLeadsBack(t *testing.T) {
	s := start(t)
	s.addUser("ada", "management", ".*")
	s.api("PUT vhosts/shop {}", "PUT queues/shop/carts {}", "PUT queues/%2F/jobs {}", `PUT permissions/shop/ada {"configure":"","write":"","read":""}`)
	v := s.logIn("ada")
	v.get("queue?vhost=shop&name=carts").is(200)
	s.api("DELETE permissions/shop/ada")
	refused := v.get("queue?vhost=shop&name=carts").is(http.StatusForbidden).says("no permissions in the vhost “shop”")
	refused.follow("Go to Queues").is(200).says("jobs")
	refused.follow("Exchanges").is(200)
	refused.follow("Overview").is(200)
}
