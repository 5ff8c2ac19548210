package main

import (
	"bytes"
	"os"
	"testing"
)

func TestGeneratedFileIsCurrent(t *testing.T) {
	want, err := generate(methodTable)
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../methods_gen.go")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got, want) {
		t.Error("methods_gen.go is out of date: run go generate ./internal/format/amqpwire")
	}
}

func TestMistakeInTheTableNamesItsLine(t *testing.T) {
	for table, want := range map[string]string{
		"# comment\n\n60 10":          "methods.txt:3: a method needs a class-id, a method-id and a name",
		"60 10 basic.qos Global:bool": `methods.txt:1: field Global has unknown type "bool"`,
	} {
		if _, err := generate(table); err == nil || err.Error() != want {
			t.Errorf("error is %v, want %s", err, want)
		}
	}
}
