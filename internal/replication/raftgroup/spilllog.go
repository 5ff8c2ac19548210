package raftgroup

import (
	"fmt"
	"io/fs"
	"sort"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// boxSize is how much of an attic is given back at once.
const boxSize = 128 << 20

// An attic is a long run of bytes in scratch files, which are neither synced nor read after a restart.
type attic struct {
	fs    vfs.FS
	stem  string // of the files' paths
	boxes []box
}

type box struct {
	vfs.File
	from, to int64
}

func (a *attic) path(from int64) string { return fmt.Sprintf("%s-%x.entries", a.stem, from) }

// put adds data at an offset that follows all earlier ones.
func (a *attic) put(offset int64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if n := len(a.boxes); n == 0 || offset-a.boxes[n-1].from >= boxSize {
		file, err := a.fs.Create(a.path(offset))
		if err != nil {
			return err
		}
		a.boxes = append(a.boxes, box{File: file, from: offset})
	}
	b := &a.boxes[len(a.boxes)-1]
	_, err := b.WriteAt(data, offset-b.from)
	b.to = offset + int64(len(data))
	return err
}

func (a *attic) get(offset int64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	i := sort.Search(len(a.boxes), func(i int) bool { return a.boxes[i].to > offset })
	if i == len(a.boxes) {
		return fs.ErrNotExist
	}
	if n, err := a.boxes[i].ReadAt(data, offset-a.boxes[i].from); n < len(data) {
		return err
	}
	return nil
}

// discard gives back the files that hold nothing from an offset on.
func (a *attic) discard(before int64) {
	for len(a.boxes) > 0 && a.boxes[0].to <= before {
		_, _ = a.boxes[0].Close(), a.fs.Remove(a.path(a.boxes[0].from)) // the next start removes what is left
		a.boxes = a.boxes[1:]
	}
}

func (a *attic) clear() {
	if n := len(a.boxes); n > 0 {
		a.discard(a.boxes[n-1].to)
	}
}
