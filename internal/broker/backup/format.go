package backup

import "github.com/usagi-mq/usagi/internal/format/record"

// A backup is a file header and then records, as in a batch. Most begin a section, whose bytes follow in pieces:
//
//	about     JSON: see About
//	catalog                        a section: its snapshot
//	pack      id                   a section: its file. Ids rise through the whole backup
//	state     shard | recoveries   a section: that of the shard whose packs came last
//	piece     bytes, up to 256 KiB
//	failure   text                 why the writer gave up; nothing follows
//	end       SHA-256 of all before it, with its own kind and length
const (
	kindAbout record.Kind = iota + 1
	kindCatalog
	kindPack
	kindState
	kindPiece
	kindFailure
	kindEnd
)

var format = record.Format{Magic: "usagibak", Version: 4}

const (
	pieceSize = 256 << 10
	// maxSection bounds those that are held in memory.
	maxSection = 1 << 30
)

// About describes a backup.
type About struct {
	// Taken is in Unix milliseconds. Of is the name of the cluster, and Version that of usagi.
	Taken   int64  `json:"taken"`
	Of      string `json:"of"`
	Version string `json:"version"`
	// Messages leaves out any that were on their way between two shards. Bytes is only a guess at its size.
	Queues   int   `json:"queues"`
	Messages int   `json:"messages"`
	Bytes    int64 `json:"bytes"`
}
