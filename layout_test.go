package usagi

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// rows lists the packages from the top down, as docs/architecture.md does. A package under another
// has its parent's row, and may import its parent.
var rows = []string{
	"cmd/usagi",
	"internal/cli",
	"internal/ctl internal/migrate",
	"internal/client",
	". internal/bench",
	"internal/node",
	"internal/amqp internal/api internal/console internal/kafka",
	"internal/metrics internal/doctor internal/shovel",
	"internal/broker internal/definitions internal/salvage",
	"internal/relay internal/backup",
	"internal/cluster",
	"internal/catalog internal/shard",
	"internal/route internal/queue internal/replica internal/drops internal/kbatch",
	"internal/wal internal/pack internal/message internal/transport internal/datadir",
	"internal/record internal/wire internal/vfs internal/refusal internal/traffic internal/config internal/printable internal/answer internal/certname internal/accept internal/beat",
}

func rowOf(pkg string) (row int, listedAs string) {
	for i, names := range rows {
		for name := range strings.FieldsSeq(names) {
			if pkg == name || strings.HasPrefix(pkg, name+"/") {
				return i, name
			}
		}
	}
	return -1, ""
}

func TestPackagesImportOnlyRowsBelowThem(t *testing.T) {
	const module = "github.com/usagi-mq/usagi"
	must(t, filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if name := entry.Name(); dir == "test" || dir == "examples" || name == "testdata" || name == "node_modules" || dir != "." && name[0] == '.' {
			return fs.SkipDir
		}
		if sources, _ := filepath.Glob(filepath.Join(dir, "*.go")); len(sources) == 0 {
			return nil
		}
		pkg, err := build.ImportDir(dir, 0)
		row, family := rowOf(dir)
		if row < 0 {
			t.Errorf("%s is in no row", dir)
		}
		for _, path := range pkg.Imports {
			if strings.HasPrefix(path, "go.etcd.io/raft") && dir != "internal/replica" {
				t.Errorf("%s imports Raft", dir)
			}
			if rest, ours := strings.CutPrefix(path, module); ours {
				if below, name := rowOf(filepath.Join(".", rest)); below <= row && name != family {
					t.Errorf("%s imports %s, which is not below it", dir, path)
				}
			}
		}
		return err
	}))
}
