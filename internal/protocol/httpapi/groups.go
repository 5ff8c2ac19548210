package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/usagi-mq/usagi/internal/admin/consumergroups"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var groupRoutes = []route{
	{"GET", "/api/usagi/groups", management, listGroups},
	{"GET", "/api/usagi/groups/{vhost}", management, listGroups},
	{"GET", "/api/usagi/groups/{vhost}/{group}", management, showGroup},
	{"DELETE", "/api/usagi/groups/{vhost}/{group}", management, deleteGroup},
	{"POST", "/api/usagi/groups/{vhost}/{group}/reset", management, resetGroup},
}

func listGroups(r *request) (any, error) {
	var all []apitypes.ConsumerGroup
	for _, vhost := range r.vhosts() {
		client, err := r.broker.Connect(r.caller.Principal, vhost, func() {}) // as in asClient, there is nothing to close
		if err != nil {                                                       // an administrator may enter a vhost without permissions in it, and then may read no topic
			continue
		}
		list, err := consumergroups.List(client)
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return r.list(itemsOf(all))
}

func showGroup(r *request) (any, error) {
	var g apitypes.ConsumerGroup
	err := r.asClient(func(c *broker.Client) (err error) {
		g, err = consumergroups.Describe(c, r.PathValue("group"))
		return err
	})
	return g, err
}

// deleteGroup answers a dry run with the group.
func deleteGroup(r *request) (any, error) {
	var body struct {
		DryRun bool `json:"dry_run"`
	}
	text, err := r.read(r.server.options.MaxBody)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a misspelt dry run must not be a real one
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return nil, badRequest("the body may only be {\"dry_run\": true}: %.200s", err)
	}
	if err := r.asClient(func(c *broker.Client) error { return consumergroups.Delete(c, r.PathValue("group"), body.DryRun) }); err != nil || !body.DryRun {
		return noContent, err
	}
	return showGroup(r)
}

func resetGroup(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	body.Only("topic", "partitions", "to", "dry_run")
	body.Require("topic", "to")
	wanted := consumergroups.ResetRequest{Group: r.PathValue("group"), Topic: body.Text("topic"), To: body.Text("to"), DryRun: body.Flag("dry_run", false)}
	if body.Has("partitions") && (json.Unmarshal(body.Raw("partitions"), &wanted.Partitions) != nil || len(wanted.Partitions) == 0) {
		body.Fail("partitions", "must be a list of one or more numbers, or be left out for all")
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	var done apitypes.GroupReset
	err = r.asClient(func(c *broker.Client) (err error) {
		done, err = consumergroups.Reset(c, wanted)
		return err
	})
	return done, err
}
