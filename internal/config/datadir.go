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
	dir, err := d.dataDir(m, "")
	if err != nil {
		return "", err
	}
	meansOwn := exists(dir)
	if m.UID == 0 {
		meansOwn = exists(SocketPath(dir)) && !exists(SocketPath(m.ServiceDataDir))
	}
	if dir == m.OwnDataDir && exists(m.ServiceDataDir) && !meansOwn {
		return m.ServiceDataDir, nil
	}
	return dir, nil
}

func (d *draft) dataDir(m Machine, flag string) (dir string, err error) {
	given, rabbitMQs := cmp.Or(flag, d.env.lookup("USAGI_DATA_DIR")), d.dataDirOfRabbitMQ()
	var mounts []Mount
	if m.ImageMounts != nil {
		mounts, err = m.ImageMounts()
	}
	switch info, missing := os.Stat(m.ServiceDataDir); {
	case given != "":
		dir, err = given, nil
	case err != nil:
	case mounts != nil:
		dir, err = d.dataDirInImage(m, mounts, rabbitMQs)
	case rabbitMQs != "":
		dir = rabbitMQs
	case missing == nil && int(info.Sys().(*syscall.Stat_t).Uid) == m.UID:
		dir = m.ServiceDataDir
	default:
		dir = m.OwnDataDir
	}
	if err == nil && mounts != nil && !inVolume(mounts, dir) {
		d.notice(entry{where: dir, key: "data directory"}, "leaves the data in no named volume, so it is lost with this container: mount one at "+m.ServiceDataDir)
	}
	return dir, err
}

// dataDirOfRabbitMQ returns the directory that RabbitMQ's variables ask for, if they do.
func (d *draft) dataDirOfRabbitMQ() string {
	dir, base := d.env.get("MNESIA_DIR"), d.env.get("MNESIA_BASE")
	if dir != "" || base == "" {
		return dir
	}
	if CheckDataDir(base) != nil {
		d.notice(d.env.find("MNESIA_BASE"), "holds RabbitMQ's data, which usagi does not read: it keeps its own in the directory usagi there")
	}
	return filepath.Join(base, "usagi") // beside RabbitMQ's, which has the node's name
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
