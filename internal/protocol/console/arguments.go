package console

import (
	"encoding/json"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const argumentsHelp = "One name = value on each line, or a JSON object. Put quotes round a number that is meant as text."

func argumentsBox(name, label, example string, values apitypes.Table) *input {
	var lines strings.Builder
	for _, c := range entriesOf(values) {
		lines.WriteString(c.Label + " = " + c.Text + "\n")
	}
	return &input{Kind: areaInput, Name: name, Label: label, Example: example, Help: argumentsHelp, Value: lines.String()}
}

// arguments reads an argumentsBox. A value that is not JSON is text, unless it begins as JSON does.
func (in *input) arguments() (map[string]json.RawMessage, error) {
	values := map[string]json.RawMessage{}
	if strings.HasPrefix(strings.TrimSpace(in.Value), "{") {
		if err := json.Unmarshal([]byte(in.Value), &values); err != nil {
			return nil, invalid("%s: this begins as JSON, but is not: %v.", in.Label, err)
		}
		return values, nil
	}
	for i, line := range strings.Split(in.Value, "\n") {
		name, value, paired := strings.Cut(line, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch {
		case name == "" && !paired:
		case name == "" || !paired:
			return nil, invalid("%s, line %d: write name = value.", in.Label, i+1)
		case values[name] != nil:
			return nil, invalid("%s, line %d: %s is given twice.", in.Label, i+1, name)
		case json.Valid([]byte(value)):
			values[name] = json.RawMessage(value)
		case strings.IndexAny(value, `"“”'‘[{`) == 0:
			return nil, invalid(`%s, line %d: the value of %s begins with a quote or a bracket, but is not JSON. Text needs no quotes, or else straight double ones.`, in.Label, i+1, name)
		default:
			values[name] = json.RawMessage(formatJSON(value))
		}
	}
	return values, nil
}
