package apitypes

import (
	"fmt"
	"strings"
)

// TopicConfig is one of Kafka's configs of a topic, as it is in force.
type TopicConfig struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Source is topic, policy or default.
	Source string `json:"source"`
}

// IsDefault says that neither the topic nor a policy sets it.
func (c TopicConfig) IsDefault() bool { return c.Source == "default" }

// ParseConfigs reads texts such as retention.ms=60000, and passes over blank ones.
func ParseConfigs(texts []string) (Table, error) {
	configs := Table{}
	for _, text := range texts {
		name, value, found := strings.Cut(text, "=")
		name = strings.TrimSpace(name)
		switch _, repeated := configs[name]; {
		case !found && name == "":
		case !found:
			return nil, fmt.Errorf("the config %.64q has no value: write NAME=VALUE, such as retention.ms=60000", name)
		case repeated:
			return nil, fmt.Errorf("the config %.64q is given twice", name)
		default:
			configs[name] = strings.TrimSpace(value)
		}
	}
	return configs, nil
}
