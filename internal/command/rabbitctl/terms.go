package rabbitctl

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file shows the API's values as rabbitmqctl does, which is as Erlang's terms.

// An erlangTerm is a value that has one form in a table and another in JSON.
type erlangTerm struct {
	text   string
	inJSON any
}

func (t erlangTerm) String() string { return t.text }

func (t erlangTerm) MarshalJSON() ([]byte, error) { return json.Marshal(t.inJSON) }

// asAtoms shows a list of words as [a, b].
func asAtoms(_ *call, member any) any {
	words := member.([]string)
	return erlangTerm{"[" + strings.Join(words, ", ") + "]", words}
}

// asDocument shows JSON as a string that holds it.
func asDocument(_ *call, member any) any {
	text, _ := termsafe.JSON(member) // it has just been decoded
	return text
}

// asArguments shows an AMQP table as [{"name",value}], and in JSON as [[name, type, value]].
func asArguments(_ *call, member any) any {
	text, _, inJSON := formatArgument(object(member.(apitypes.Table)))
	return erlangTerm{text, inJSON}
}

func formatArgument(value any) (text, kind string, inJSON any) {
	texts, items := []string{}, []any{}
	switch value := value.(type) {
	case string:
		return strconv.Quote(value), "longstr", value
	case bool:
		return strconv.FormatBool(value), "bool", value
	case json.Number:
		if _, err := value.Int64(); err != nil {
			return value.String(), "double", value
		}
		return value.String(), "long", value
	case []any:
		for _, item := range value {
			text, kind, inJSON := formatArgument(item)
			texts, items = append(texts, text), append(items, []any{kind, inJSON})
		}
		return "[" + strings.Join(texts, ",") + "]", "array", items
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			text, kind, inJSON := formatArgument(value[name])
			texts, items = append(texts, fmt.Sprintf("{%q,%s}", name, text)), append(items, []any{name, kind, inJSON})
		}
		return "[" + strings.Join(texts, ",") + "]", "table", items
	}
	return "undefined", "void", nil
}

// pairs shows an object as [{name, value}], with the name in the given format.
func pairs[V any](members map[string]V, nameFormat string) erlangTerm {
	texts, items := []string{}, []any{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		texts, items = append(texts, fmt.Sprintf("{"+nameFormat+", %v}", name, members[name])), append(items, []any{name, members[name]})
	}
	return erlangTerm{"[" + strings.Join(texts, ", ") + "]", items}
}

func asDefinition(_ *call, member any) any { return pairs(member.(apitypes.Table), "<<%q>>") }

func asClusterState(_ *call, member any) any {
	return erlangTerm{pairs(member.(map[string]string), "%s").text, member}
}

// asAddress is a list of numbers in JSON: four bytes, or eight groups.
func asAddress(_ *call, member any) any {
	address, err := netip.ParseAddr(fmt.Sprint(member))
	if err != nil {
		return fmt.Sprint(member)
	}
	bytes, width := address.AsSlice(), 1
	if address.Is6() {
		width = 2
	}
	numbers := make([]int, len(bytes)/width)
	for i, b := range bytes {
		numbers[i/width] = numbers[i/width]<<8 | int(b)
	}
	return erlangTerm{address.String(), numbers}
}

func asProtocol(_ *call, member any) any {
	if member == "AMQP 0-9-1" {
		return erlangTerm{"{0,9,1}", []int{0, 9, 1}}
	}
	return member
}

// asPID makes up a process id from a name. Scripts pass one from list_connections to
// close_connection, and rely on its having no spaces.
func asPID(c *call, name any) any {
	if name == "" {
		return ""
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, name)
	return fmt.Sprintf("<%s.%d.%d.0>", c.nodeName(), hash.Sum64()>>32, uint32(hash.Sum64()))
}
