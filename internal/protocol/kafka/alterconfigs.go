package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// alterConfigs replaces all the configs of each topic.
func (c *connection) alterConfigs(r *kmsg.AlterConfigsRequest, reply *kmsg.AlterConfigsResponse) {
	for _, wanted := range r.Resources {
		change := alteration{Alteration: catalog.Alteration{Topic: wanted.ResourceName, Replace: true, DryRun: r.ValidateOnly}}
		for _, config := range wanted.Configs {
			change.add(catalog.SetConfig, config.Name, config.Value)
		}
		altered := add(&reply.Resources)
		altered.ResourceType, altered.ResourceName = wanted.ResourceType, wanted.ResourceName
		altered.ErrorCode, altered.ErrorMessage = codeAndText(c.alter(wanted.ResourceType, change))
	}
}

func (c *connection) alterConfigsIncrementally(r *kmsg.IncrementalAlterConfigsRequest, reply *kmsg.IncrementalAlterConfigsResponse) {
	for _, wanted := range r.Resources {
		change := alteration{Alteration: catalog.Alteration{Topic: wanted.ResourceName, DryRun: r.ValidateOnly}}
		for _, config := range wanted.Configs {
			change.add(catalog.ConfigOp(config.Op), config.Name, config.Value)
		}
		altered := add(&reply.Resources)
		altered.ResourceType, altered.ResourceName = wanted.ResourceType, wanted.ResourceName
		altered.ErrorCode, altered.ErrorMessage = codeAndText(c.alter(wanted.ResourceType, change))
	}
}

// An alteration is one resource's part of a request. err says why it is malformed.
type alteration struct {
	catalog.Alteration
	err error
}

func (a *alteration) add(op catalog.ConfigOp, name string, value *string) {
	switch {
	case a.err != nil:
	case op < catalog.SetConfig || op > catalog.SubtractFromConfig:
		a.err = refuse(kerr.InvalidRequest, "there is no operation %d on a config", op)
	case value == nil && op != catalog.DeleteConfig:
		a.err = refuse(kerr.InvalidRequest, "the config %.64q has a null value", name)
	default:
		a.Edits = append(a.Edits, catalog.ConfigEdit{Op: op, Name: name, Value: orEmpty(value)})
	}
}

func (c *connection) alter(kind kmsg.ConfigResourceType, change alteration) error {
	edits := len(change.Edits)
	switch {
	case kind != kmsg.ConfigResourceTypeTopic:
		return refuse(kerr.InvalidRequest, "only a topic's configs can be altered: a node's settings are in its configuration file, and a policy gives many topics a default")
	case change.err != nil:
		return change.err
	case len(distinct(change.Edits, func(e catalog.ConfigEdit) string { return e.Name })) < edits:
		return refuse(kerr.InvalidRequest, "the request names a config twice")
	}
	return c.afterPropagation(c.client.AlterTopic(change.Alteration))
}
