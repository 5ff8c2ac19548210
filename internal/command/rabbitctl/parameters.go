package rabbitctl

import "encoding/json"

// parseJSON checks an argument that holds JSON.
func parseJSON(text string) (parsed json.RawMessage, err error) {
	if err := json.Unmarshal([]byte(text), &parsed); err != nil {
		return nil, fail(exitUnavailable, "Could not parse JSON document: %v", err)
	}
	return parsed, nil
}

func setPolicy(kind string) func(*call) error {
	return func(c *call) error {
		definition, err := parseJSON(c.args[2])
		if err != nil {
			return err
		}
		policy := object{"pattern": c.args[1], "definition": definition, "priority": c.number(priorityOption), "apply-to": c.value(applyToOption)}
		return ifNotFound(c.put(policy, kind, c.vhost(), c.args[0]), noVhost(c.vhost()))
	}
}

func clearPolicy(kind string) func(*call) error {
	return func(c *call) error { return ifNotFound(c.delete(kind, c.vhost(), c.args[0]), errNoParameter) }
}

func (c *call) putValue(text string, path ...string) error {
	value, err := parseJSON(text)
	if err != nil {
		return err
	}
	return ifNotFound(c.put(object{"value": value}, path...), noVhost(c.vhost()))
}

func setParameter(c *call) error {
	return c.putValue(c.args[2], "parameters", c.args[0], c.vhost(), c.args[1])
}

func clearParameter(c *call) error {
	return ifNotFound(c.delete("parameters", c.args[0], c.vhost(), c.args[1]), errNoParameter)
}

func setGlobalParameter(c *call) error { return c.putValue(c.args[1], "global-parameters", c.args[0]) }

func clearGlobalParameter(c *call) error {
	return ifNotFound(c.delete("global-parameters", c.args[0]), errNoParameter)
}

func setClusterName(c *call) error { return c.put(object{"name": c.args[0]}, "cluster-name") }

func enableFeatureFlag(c *call) error {
	if c.args[0] == "all" {
		c.inform("Enabling all feature flags ...")
		return reachNode(c)
	}
	c.inform(`Enabling feature flag "%s" ...`, c.args[0])
	flags, err := featureFlagList.fetch(c)
	if err != nil {
		return err
	}
	for _, flag := range flags {
		if flag.Name == c.args[0] {
			return nil
		}
	}
	return fail(exitUsage, "This feature flag is not supported by node %s", c.nodeName())
}
