package backlog

import (
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A Pack is a pack that an image names, with its blocks that are in use.
type Pack struct {
	id     uint64
	blocks []BlockLoad
}

// Inventory lists the packs of an image that this store made, by file name. It needs no lock.
func (s *Store) Inventory(image []byte) map[string]*Pack {
	packs := map[string]*Pack{}
	of := func(id uint64) *Pack {
		name := pack.Name(id)
		if packs[name] == nil {
			packs[name] = &Pack{id: id}
		}
		return packs[name]
	}
	_ = record.Each(image, func(kind record.Kind, fields *record.Reader) error { // Capture wrote it
		switch kind {
		case kindPack:
			of(fields.Uint())
		case kindExtent:
			key, e, at := readExtent(fields)
			p := of(at.Pack)
			p.blocks = append(p.blocks, BlockLoad{store: s, at: at, span: e.span(&Queue{Key: key})})
		}
		return nil
	})
	return packs
}

// Pin adds to a pack's pin count, or subtracts from it. A pinned pack is never garbage.
func (s *Store) Pin(p *Pack, by int) { s.files[p.id].pins += by }

// Verify reads a pinned pack's blocks, and so checks their checksums. It needs no lock.
func (s *Store) Verify(p *Pack) error {
	for _, load := range p.blocks {
		load.Run()
		if load.err != nil {
			return load.err
		}
		load.block.Recycle()
	}
	return nil
}
