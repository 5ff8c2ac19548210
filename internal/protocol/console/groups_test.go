package console_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/config"
)

func TestAGroupIsResetAndDeleted(t *testing.T) {
	s := start(t)
	v := s.logIn("guest")
	v.get("groups").says("There are no groups")
	s.api(`POST usagi/topics/%2F/t {"partitions":2}`)
	s.publish("t-0", "a", "b", "c")
	s.commit(hostile, "t", 1)
	group := v.get("groups").says("“t” Empty 0 2").follow(termsafe.Line(hostile)).says("State Empty Members 0 Lag 2", "t 0 1 0 3 2")
	form := group.follow("Reset offsets")
	form.submit("to", "soon").is(400).says("is not earliest, latest")
	form.submit("to", "latest", "partitions", "0, x").is(400).says("“x” is no number")
	question := form.submit("to", "latest", "partitions", "0").says("would skip 2")
	s.holds("usagi/groups", `"lag":2`)
	s.publish("t-0", "d")
	question = question.submit().says("Nothing was changed", "would skip 3")
	done := question.submit().says("will skip 3", "Lag 0")
	for _, p := range []page{group, question, done} {
		if strings.Contains(p.html, "<img src=x") || termsafe.Text(p.html) != p.html {
			t.Error("a group's name does not stay text")
		}
	}
	done.follow("Delete").says("removes its offsets in “t”").submit().says("Deleted the group", "There are no groups")
}

func TestAGroupWithMembersShowsThemAndOffersNoChange(t *testing.T) {
	s := start(t)
	s.api(`POST usagi/topics/%2F/t {"partitions":2}`)
	s.publish("t-0", "a")
	addr, _ := s.node.Addr(config.Kafka)
	client, err := kgo.NewClient(kgo.SeedBrokers(addr.String()), kgo.ClientID("reader"), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.ServerSideBalancer())
	must(t, err)
	defer client.Close()
	must(t, client.PollFetches(t.Context()).Err())
	v := s.logIn("guest")
	v.get("group?name=g").says("State Stable Members 1", "the consumer protocol", "reader 127.0.0.1 consumer 2").omits("Reset offsets", "Delete")
	v.get("reset-group?name=g").submit("to", "latest").is(400).says("stop its consumers first")
	v.get("group?name=none").is(404)
}
