package membership

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The names of the groups' files in a data directory.
const (
	LogDir        = "log"
	Manifest      = "manifest" // in each replica's directory
	catalogDir    = "catalog"
	shardPrefix   = "shard-"
	identityFile  = "member"
	candidateFile = "candidate"
	removedFile   = "removed" // empty; it tells whatever starts the node that this data is of no more use
	carryFile     = "carry"
	scratchDir    = "scratch"
)

// ReplicaDir names the directory of a replica. A lone node has the same names as a cluster's first member, so it can become
// one.
func ReplicaDir(number uint32, id raftgroup.ID) string {
	switch {
	case number == Catalog:
		return catalogDir
	case id.Generation() == 0:
		return fmt.Sprint(shardPrefix, number)
	}
	return fmt.Sprint(shardPrefix, number, ".", id.Generation())
}

// LoneGroup describes one of a lone node's two groups. The caller sets its Machine.
func LoneGroup(dir string, number uint32) raftgroup.Group {
	return raftgroup.Group{
		Shard: uint64(number), Self: raftgroup.First, Founders: []raftgroup.ID{raftgroup.First},
		Manifest: filepath.Join(dir, ReplicaDir(number, raftgroup.First), Manifest),
	}
}

func (n *Node) path(elements ...string) string {
	return filepath.Join(n.options.Dir, filepath.Join(elements...))
}

// groupFiles lists the entries of the data directory that belong to any group.
func (n *Node) groupFiles() ([]string, error) {
	names, err := n.options.FS.List(n.options.Dir)
	return slices.DeleteFunc(names, func(name string) bool { return !isOfGroup(name) }), err
}

func isOfGroup(name string) bool {
	return name == LogDir || name == catalogDir || name == carryFile || strings.HasPrefix(name, shardPrefix)
}

// RemoveData deletes the groups and the identity of a node that has stopped. Other files stay, since the directory may be shared.
func RemoveData(files vfs.FS, dir string) error {
	names, err := files.List(dir)
	for _, name := range names {
		if isOfGroup(name) || slices.Contains([]string{identityFile, candidateFile, removedFile}, name) {
			err = errors.Join(err, moveOrDelete(files, filepath.Join(dir, name), ""))
		}
	}
	return err
}

// removeLeftovers finishes what a crash has cut short: setting data aside, and creating or deleting a replica.
func (n *Node) removeLeftovers() error {
	id := n.identity.Load()
	names, err := n.groupFiles()
	for _, name := range names {
		wanted := !strings.HasPrefix(name, shardPrefix)
		for number, held := range id.Replicas {
			wanted = wanted || name == ReplicaDir(number, held)
		}
		if id.SetAsideIn != "" {
			err = errors.Join(err, moveOrDelete(n.options.FS, n.path(name), n.path(id.SetAsideIn, name)))
		} else if !wanted {
			err = errors.Join(err, moveOrDelete(n.options.FS, n.path(name), ""))
		}
	}
	if err == nil && id.SetAsideIn != "" {
		err = n.updateIdentity(func(id *identity) { id.SetAsideIn = "" })
	}
	// A member that kept its token could take up its number again after losing its identity.
	err = errors.Join(err, moveOrDelete(n.options.FS, n.path(candidateFile), ""))
	return errors.Join(err, moveOrDelete(n.options.FS, n.path(scratchDir), ""), n.options.FS.MkdirAll(n.path(scratchDir)))
}

// moveOrDelete durably moves a file or a tree to a new path, or deletes it if that is empty.
func moveOrDelete(files vfs.FS, path, to string) error {
	if err := moveOrDeleteTree(files, path, to); err != nil {
		return err
	}
	return files.SyncDir(filepath.Dir(path))
}

func moveOrDeleteTree(files vfs.FS, path, to string) error {
	names, err := files.List(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil && to != "": // it is a file, or else can only go as a whole
		if err := files.MkdirAll(filepath.Dir(to)); err != nil {
			return err
		}
		return errors.Join(files.Rename(path, to), files.SyncDir(filepath.Dir(to)))
	case err != nil && !errors.Is(err, syscall.ENOTDIR):
		return err
	}
	for _, name := range names {
		within := to
		if to != "" {
			within = filepath.Join(to, name)
		}
		if err := moveOrDeleteTree(files, filepath.Join(path, name), within); err != nil {
			return err
		}
	}
	return files.Remove(path)
}
