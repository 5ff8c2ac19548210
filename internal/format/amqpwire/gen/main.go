package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"go/format"
	"log"
	"os"
	"strings"
	"text/template"
)

var (
	//go:embed methods.txt
	methodTable string
	//go:embed methods.go.tmpl
	layout string
)

// fieldTypes holds every type but bit. The decoder has a method named after each.
var fieldTypes = map[string]struct{ goType, appender, zero string }{
	"u8":       {"uint8", "appendU8", "0"},
	"u16":      {"uint16", "appendU16", "0"},
	"u32":      {"uint32", "appendU32", "0"},
	"u64":      {"uint64", "appendU64", "0"},
	"code":     {"Code", "appendCode", "0"},
	"shortstr": {"string", "fieldtable.AppendShortstr", `""`},
	"rawstr":   {"string", "fieldtable.AppendShortstr", `""`},
	"longstr":  {"string", "appendSized", `""`},
	"table":    {"fieldtable.Table", "appendSized", `""`},
}

const reserved = "_"

// method is a line of the table, as the pieces of Go that the template lays out.
type method struct {
	Class, Index          string
	Name, Struct          string
	Fields, Reads, Writes []string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: gen OUTPUT")
	}
	source, err := generate(methodTable)
	if err == nil {
		err = os.WriteFile(os.Args[1], source, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate(table string) ([]byte, error) {
	var methods []method
	for i, line := range strings.Split(table, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		m, err := parseMethod(words)
		if err != nil {
			return nil, fmt.Errorf("methods.txt:%d: %w", i+1, err)
		}
		methods = append(methods, m)
	}
	var source bytes.Buffer
	if err := template.Must(template.New("methods").Parse(layout)).Execute(&source, methods); err != nil {
		return nil, err
	}
	return format.Source(source.Bytes())
}

func parseMethod(words []string) (method, error) {
	if len(words) < 3 {
		return method{}, errors.New("a method needs a class-id, a method-id and a name")
	}
	m := method{Class: words[0], Index: words[1], Name: words[2]}
	for _, part := range strings.FieldsFunc(m.Name, func(c rune) bool { return c == '.' || c == '-' }) {
		m.Struct += strings.ToUpper(part[:1]) + part[1:]
	}
	var bits []string
	for _, field := range words[3:] {
		name, fieldType, _ := strings.Cut(field, ":")
		if fieldType == "bit" {
			bits = append(bits, name)
			continue
		}
		if _, ok := fieldTypes[fieldType]; !ok {
			return method{}, fmt.Errorf("field %s has unknown type %q", name, fieldType)
		}
		m.addBits(bits)
		bits = nil
		m.addField(name, fieldType)
	}
	m.addBits(bits)
	return m, nil
}

func (m *method) addField(name, fieldType string) {
	t := fieldTypes[fieldType]
	read, value := "d."+fieldType+"()", t.zero
	if name != reserved {
		value = "m." + name
		read = value + " = " + read
		m.Fields = append(m.Fields, name+" "+t.goType)
	}
	m.Reads = append(m.Reads, read)
	m.Writes = append(m.Writes, t.appender+"(buf, "+value+")")
}

// addBits adds a run of bits, which share an octet, lowest first. No method has two runs, or one
// longer than eight.
func (m *method) addBits(names []string) {
	var reads, terms []string
	for i, name := range names {
		if name != reserved {
			m.Fields = append(m.Fields, name+" bool")
			reads = append(reads, fmt.Sprintf("m.%s = bits&%d != 0", name, 1<<i))
			terms = append(terms, strings.TrimSuffix(fmt.Sprintf("bit(m.%s)<<%d", name, i), "<<0"))
		}
	}
	switch {
	case len(terms) > 0:
		m.Reads = append(append(m.Reads, "bits := d.u8()"), reads...)
		m.Writes = append(m.Writes, "append(buf, "+strings.Join(terms, "|")+")")
	case len(names) > 0:
		m.addField(reserved, "u8")
	}
}
