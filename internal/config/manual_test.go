package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the tables of keys into the manual")

func TestTheManualListsTheKeys(t *testing.T) {
	table := regexp.MustCompile(`(?m)^\| Key \| Default \| Meaning \|\n(\|.*\n)*`)
	listed := map[string]bool{}
	for page, groups := range map[string][][]key{
		"../../docs/configuration.md":      {slices.Concat(amqpKeys, managementKeys, prometheusKeys), tcpKeys, accessKeys, limitKeys, httpKeys, logKeys},
		"../../docs/tls.md":                {amqpTLSKeys, certificateKeys},
		"../../docs/access.md":             {vhostDefaultKeys},
		"../../docs/limits.md":             {clusterLimitKeys},
		"../../docs/routing.md":            {interceptorKeys},
		"../../docs/audit.md":              {auditKeys},
		"../../docs/kafka-access.md":       {kafkaKeys},
		"../../docs/kafka-transactions.md": {transactionKeys},
		"../../docs/kafka-groups.md":       {groupKeys},
		"../../docs/topics.md":             {topicCreationKeys},
		"../../docs/cluster.md":            {clusterKeys, discoveryKeys},
	} {
		text, err := os.ReadFile(page)
		must(t, err)
		if tables := len(table.FindAll(text, -1)); tables != len(groups) {
			t.Fatalf("%s has %d tables of keys, not %d", page, tables, len(groups))
		}
		want := table.ReplaceAllStringFunc(string(text), func(string) string {
			var rows strings.Builder
			rows.WriteString("| Key | Default | Meaning |\n| --- | --- | --- |\n")
			for _, k := range groups[0] {
				if k.about != "" {
					listed[k.name] = true
					fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", k.name, k.usual, k.about)
				}
			}
			groups = groups[1:]
			return rows.String()
		})
		if *update {
			must(t, os.WriteFile(page, []byte(want), 0o644))
		} else if want != string(text) {
			t.Errorf("%s is out of step: run go test ./internal/config -update", page)
		}
	}
	for _, k := range keys {
		if k.about != "" && !listed[k.name] {
			t.Errorf("%s is in none of the tables above", k.name)
		}
	}
}

func TestNoKeyHidesAnother(t *testing.T) {
	for _, family := range index {
		for _, k := range family {
			if name := strings.Join(k.fill(nil), "."); index.find(name) != k.key {
				t.Errorf("%s is hidden by %s", k.name, index.find(name).name)
			}
		}
	}
}

func TestNoSuggestionNamesAKeyWithNoEffect(t *testing.T) {
	for _, family := range index {
		for _, k := range family {
			misspelt := strings.Join(k.fill(nil), ".") + "x"
			if k.set != nil || index.find(misspelt) != nil {
				continue
			}
			names, found := strings.CutPrefix(strings.TrimSuffix(index.suggest(misspelt), "?"), "did you mean ")
			for name := range strings.SplitSeq(names, " or ") {
				if found && index.find(name).set == nil {
					t.Errorf("%s is taken for %s, which has no effect", misspelt, name)
				}
			}
		}
	}
}
