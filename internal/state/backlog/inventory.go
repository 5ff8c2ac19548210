package backlog

import (
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// Pack is one that an image names, with the blocks in it that are in use.
type Pack struct {
	id     uint64
	blocks []BlockLoad
}

// Inventory gives the packs of an image that this store made, by the names of their files. It needs
// no lock.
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

// Pin changes the number of reasons to keep a pack that is no longer needed here.
func (s *Store) Pin(p *Pack, by int) { s.files[p.id].pins += by }

// Verify reads a pinned pack's blocks. It needs no lock.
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
