package membership

import (
	"bytes"
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// Any other error would stop the node.
func TestALackOfDescriptorsOnlyPutsOffDeletingAReplica(t *testing.T) {
	disk := crashfs.New()
	if err := errors.Join(disk.MkdirAll("/shard-1"), vfs.WriteAtomic(disk, "/shard-1/manifest", nil)); err != nil {
		t.Fatal(err)
	}
	disk.SetHook(func(op crashfs.Op) error {
		if op.Kind == crashfs.Open {
			return syscall.EMFILE
		}
		return nil
	})
	if err := moveOrDelete(disk, "/shard-1", ""); !vfs.IsTransient(err) {
		t.Errorf("got %v", err)
	}
	disk.SetHook(nil)
	err := moveOrDelete(disk, "/shard-1", "")
	if left, _ := disk.List("/"); err != nil || len(left) > 0 {
		t.Errorf("%v is left: %v", left, err)
	}
}

func FuzzIdentity(f *testing.F) {
	sample := identity{
		Cluster: "c", Node: 2, Name: "n", Peers: peerList{3, map[uint64]string{1: "a:1", 2: "b:1"}, 2}, SetAsideIn: "damaged-1",
		Replicas: map[uint32]raftgroup.ID{Catalog: raftgroup.NewID(2, 0), 1: raftgroup.NewID(2, 5)},
	}
	content, _ := identityFormat.Unseal("", sample.encode())
	f.Add(content)
	f.Add([]byte("{}"))
	f.Fuzz(func(t *testing.T, content []byte) {
		disk := crashfs.New()
		read := func(file []byte) (identity, error) {
			if err := vfs.WriteAtomic(disk, "/"+identityFile, file); err != nil {
				t.Fatal(err)
			}
			return readIdentity(disk, "/")
		}
		id, fault := read(identityFormat.Seal(append(identityFormat.AppendHeader(nil), content...))) // or nothing would get past the checksum
		held, err := ReadLocalReplicas(disk, "/")
		if err != nil || !held.Member || record.IsDamage(held.Fault) != (fault != nil) {
			t.Fatalf("with the fault %v, the directory has %+v, %v", fault, held, err)
		}
		if fault != nil {
			return
		}
		if len(held.Groups) == 0 || held.Groups[0].Shard != Catalog || len(held.Groups) > len(content) {
			t.Fatalf("it has the groups %+v", held.Groups)
		}
		for _, g := range held.Groups {
			if dir := filepath.Dir(g.Manifest); filepath.Dir(dir) != "/" || g.Shard != Catalog && replicasNamed([]string{dir[1:]})[uint32(g.Shard)].Generation() != g.Self.Generation() {
				t.Fatalf("replica %d of shard %d is in %s", g.Self, g.Shard, dir)
			}
		}
		if same, err := read(id.encode()); err != nil || !bytes.Equal(same.encode(), id.encode()) {
			t.Fatalf("%+v comes back as %+v, %v", id, same, err)
		}
	})
}
