package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

const headerUsage = "add a header: `NAME=TEXT`, or NAME:=JSON for a number, a boolean, a list or a table"

// parseHeaders reads the values of --header.
func parseHeaders(given []string) (headers amqp.Table, err error) {
	for _, header := range given {
		name, text, found := strings.Cut(header, "=")
		name, isJSON := strings.CutSuffix(name, ":")
		if !found || name == "" {
			return nil, fmt.Errorf("the header %q is neither NAME=TEXT nor NAME:=JSON", header)
		}
		if err := checkNames("the name of a header", name); err != nil {
			return nil, err
		}
		var value any = text
		if isJSON {
			decoder := json.NewDecoder(strings.NewReader(text))
			decoder.UseNumber()
			if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
				return nil, fmt.Errorf("the header %q has := but no JSON after it; for text, use =", name)
			}
		}
		if headers == nil {
			headers = amqp.Table{}
		}
		headers[name], err = fieldOf(value)
		if err != nil {
			return nil, fmt.Errorf("the header %q: %w", name, err)
		}
	}
	return headers, nil
}

// fieldOf gives decoded JSON the types of AMQP.
func fieldOf(value any) (_ any, err error) {
	switch value := value.(type) {
	case json.Number:
		if strings.ContainsAny(value.String(), ".eE") {
			return value.Float64()
		}
		return value.Int64()
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = fieldOf(value[i])
		}
	case map[string]any:
		for name := range value {
			value[name], err = fieldOf(value[name])
			if err != nil {
				break
			}
		}
		return amqp.Table(value), err
	}
	return value, err
}
