package console

import (
	"net/http"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func configsPanel(t *apitypes.Topic) panel {
	set := apitypes.Table{}
	for _, c := range t.Configs {
		if !c.IsDefault() {
			set[c.Name] = c.Value
		}
	}
	return panel{Title: "Configs in force", Empty: "All have their defaults, so every message stays.", Facts: entriesOf(set)}
}

func configsBox(value string) *input {
	return &input{
		Kind: areaInput, Name: "configs", Label: "Configs", Value: value, Example: "cleanup.policy=compact",
		Help: "Kafka’s configs, one on each line, such as retention.ms=86400000, retention.bytes, cleanup.policy, compression.type or max.message.bytes.",
	}
}

func (in *input) configs() (apitypes.Table, error) {
	configs, err := apitypes.ParseConfigs(strings.Split(in.Value, "\n"))
	if err != nil {
		return nil, invalid("%s: %v.", in.Label, err)
	}
	return configs, nil
}

// alterTopic sends only what was edited, so that what the streams were declared with does not become a config.
func alterTopic(v *visit) *view {
	own := map[string]string{}
	var lines []string
	for _, c := range v.findTopic().Configs {
		if c.Source == "topic" {
			own[c.Name] = strings.TrimSpace(c.Value)
			lines = append(lines, c.Name+"="+own[c.Name])
		}
	}
	box := configsBox(strings.Join(lines, "\n"))
	f := form{
		title: "Configure the topic " + quote(v.name()), Cancel: v.about("topic"), Inputs: []*input{box},
		Intro: "A change takes effect at once, in every partition. A config whose line you remove goes back to what a policy says, or to its default.",
	}
	compose := func() (request, error) {
		configs, err := box.configs()
		if err != nil {
			return request{}, err
		}
		for name, value := range own {
			if typed, kept := configs[name]; !kept {
				configs[name] = nil
			} else if typed == value {
				delete(configs, name)
			}
		}
		return request{http.MethodPatch, v.topicPath() + "/configs", jsonBody{"configs": configs}}, nil
	}
	return v.showForm(v.confirmed(f, "Save", compose, func() (string, string) { return v.about("topic"), "Configured the topic " + quote(v.name()) + "." }))
}
