package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAPluginIsSwitchedInTheFileThatANodeReads(t *testing.T) {
	for path, s := range map[string]site{
		"rabbitmq/enabled_plugins": {"rabbitmq/enabled_plugins": "[rabbitmq_mqtt,\n rabbitmq_management]."},
		"usagi/enabled_plugins":    {"usagi/usagi.conf": ""},
		"named":                    {"$RABBITMQ_ENABLED_PLUGINS_FILE": "named"},
	} {
		m := s.machine(t)
		others := strings.NewReplacer("\n ", "", "[", "", "].", "").Replace(s[path])
		for _, on := range []bool{true, true, false} {
			must(t, m.SwitchPlugin(eventExchangePlugin, on))
			c, err := Load(m, Flags{})
			must(t, err)
			same(t, c.Audit.EventVhost != "", on)
		}
		text, err := os.ReadFile(path)
		must(t, err)
		same(t, string(text), "["+others+"].\n")
	}
}

func TestAPluginThatCannotBeSwitchedSaysWhy(t *testing.T) {
	for cause, s := range map[string]site{
		"RABBITMQ_ENABLED_PLUGINS: this stands in": {"$RABBITMQ_ENABLED_PLUGINS": "rabbitmq_management"},
		"no directory of settings":                 {},
		"cannot change the enabled plugins":        {"$RABBITMQ_ENABLED_PLUGINS_FILE": "missing/plugins"},
	} {
		if err := s.machine(t).SwitchPlugin(prometheusPlugin, true); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%v gives %v", s, err)
		}
	}
}
