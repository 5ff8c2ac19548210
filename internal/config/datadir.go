package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// FindDataDir returns the data directory of the local node: the one that usagi serve would use with
// no flags or, on a packaged node, the service's. Root prefers the service's; anybody else gets it
// only if they have none of their own, and is then told why they cannot open it.
func FindDataDir() (string, error) { return ThisMachine().findDataDir() }

func (m Machine) findDataDir() (string, error) {
	if dir := m.Getenv("USAGI_DATA_DIR"); dir != "" {
		return dir, nil
	}
	d := newDraft(m)
	l, err := m.layout("")
	if err == nil {
		err = d.readEnvironment(l)
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) { // those are the settings of somebody else's node
		return "", err
	}
	dir := d.dataDir(m)
	meansOwn := exists(dir)
	if m.UID == 0 {
		meansOwn = exists(SocketPath(dir)) && !exists(SocketPath(m.ServiceDataDir))
	}
	if dir == m.OwnDataDir && exists(m.ServiceDataDir) && !meansOwn {
		return m.ServiceDataDir, nil
	}
	return dir, nil
}

func (d *draft) dataDir(m Machine) string {
	dir, base := cmp.Or(d.env.lookup("USAGI_DATA_DIR"), d.env.get("MNESIA_DIR")), d.env.get("MNESIA_BASE")
	switch info, err := os.Stat(m.ServiceDataDir); {
	case dir != "":
		return dir
	case base != "":
		if CheckDataDir(base) != nil {
			d.notice(d.env.find("MNESIA_BASE"), "holds RabbitMQ's data, which usagi does not read: it keeps its own in the directory usagi there")
		}
		return filepath.Join(base, "usagi") // beside RabbitMQ's, which has the node's name
	case err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == m.UID:
		return m.ServiceDataDir
	}
	return m.OwnDataDir
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// CheckDataDir refuses a directory that holds RabbitMQ's data: a node's own, or one of the two above it.
func CheckDataDir(dir string) error {
	for _, within := range []string{"", "*@*/", "mnesia/*@*/"} {
		for _, name := range []string{"msg_stores", "schema.DAT"} {
			if found, _ := fs.Glob(os.DirFS(dir), within+name); len(found) > 0 { // the patterns are valid
				return fmt.Errorf("%s holds RabbitMQ's data (%s), which usagi cannot read and has not touched: "+
					"choose another data directory, and import the definitions that RabbitMQ exports", dir, found[0])
			}
		}
	}
	return nil
}
