package catalog

import (
	"bytes"
	"reflect"
	"testing"
)

func TestAShovelKeepsItsPlaceWhileItKeepsASource(t *testing.T) {
	n := newNode(t)
	define := func(value string, sources ...string) Shovel {
		d := Definitions{Shovels: []Shovel{{Vhost: "/", Name: "s", Value: value, Sources: sources}}}
		d.DefinedBy(Owner, true)
		n.ok(n.Define(d))
		s, _ := n.Shovel("/", "s")
		return s
	}
	first := define("1", "a")
	first.Progress = Progress{Position{Offset: 7, Placed: true}, 3, true}
	n.ok(n.SaveProgress(first))
	if same := define("1", "a"); !reflect.DeepEqual(same, first) {
		t.Errorf("the same definition made %+v of %+v", same, first)
	}
	define("2", "b", "a")
	first.Offset = 8 // its runner is only now stopping
	n.ok(n.SaveProgress(first))
	n.ok(n.RetireShovel(first))
	if edited, _ := n.Shovel("/", "s"); edited.Progress != (Progress{Position: first.Position}) {
		t.Errorf("an edit left %+v", edited)
	}
	define("3", "c")
	n.ok(n.SaveProgress(first))
	if other, _ := n.Shovel("/", "s"); other.Progress != (Progress{}) {
		t.Errorf("another source has %+v", other.Progress)
	}
}

func TestShovelsAreInASnapshotBeforeItsStamp(t *testing.T) {
	n := newNode(t)
	n.apply([]change{&putShovel{Shovel{Vhost: "/", Name: "s", Progress: Progress{Left: 2}}}, &stamp{revision: 5}})
	restored := New(nil, nil, n.options)
	n.ok(restored.Apply(n.Snapshot()))
	if s, _ := restored.Shovel("/", "s"); s.Left != 2 || restored.Applied() != 5 {
		t.Errorf("restored %+v, at revision %d", s, restored.Applied())
	}
	n.apply([]change{&deleteShovel{"/", "s"}, &stamp{revision: 6}})
	n.ok(restored.Replace(n.Snapshot()))
	if !bytes.Equal(restored.Snapshot(), n.Snapshot()) {
		t.Errorf("a newer snapshot left %v", restored.Shovels())
	}
}
