package rabbitctl

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// metadata returns the members of a vhost that the options set.
func (c *call) metadata() object {
	changes := object{}
	for o, member := range map[*option]string{descriptionOption: "description", tagsOption: "tags", queueTypeOption: "default_queue_type"} {
		if c.given(o) {
			changes[member] = c.value(o)
		}
	}
	if c.given(protectedOption) {
		changes["protected_from_deletion"] = c.on(protectedOption)
	}
	return changes
}

func addVhost(c *call) error {
	if err := c.get(nil, "vhosts", c.args[0]); !nodeclient.IsNotFound(err) {
		return err
	}
	return c.put(c.metadata(), "vhosts", c.args[0])
}

func deleteVhost(c *call) error {
	err := c.delete("vhosts", c.args[0])
	if refused, ok := errors.AsType[*nodeclient.Refusal](err); ok && refused.Status == http.StatusPreconditionFailed {
		return fail(exitData, "Cannot delete this virtual host: it is protected from deletion. To lift the protection, inspect and update its metadata")
	}
	return ifNotFound(err, noVhost(c.args[0]))
}

func updateVhost(c *call) error {
	if !slices.ContainsFunc(metadataOptions, c.given) {
		return errTooFew
	}
	return c.changeVhost(c.metadata())
}

func setVhostTags(c *call) error { return c.changeVhost(object{"tags": c.args[1:]}) }

func protectVhost(protected bool) func(*call) error {
	return func(c *call) error { return c.changeVhost(object{"protected_from_deletion": protected}) }
}

// changeVhost sends the description and the tags again, since a PUT would clear them.
func (c *call) changeVhost(changes object) error {
	var old apitypes.VhostInfo
	if err := c.get(&old, "vhosts", c.args[0]); err != nil {
		return ifNotFound(err, noVhost(c.args[0]))
	}
	body := object{"description": old.Description, "tags": old.Tags}
	maps.Copy(body, changes)
	return c.put(body, "vhosts", c.args[0])
}
