package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// This file chooses the data directory in usagi's container image, whose volume may be mounted where usagi keeps its data or
// where RabbitMQ does. An entrypoint could not do that, since the commands that are run beside the node must find the same one.

// imageMarker is there only in the image. A variable would not outlast su or env -i in a start-up script.
const imageMarker = "/usr/share/usagi/image"

// A Mount is a directory at which a container has a file system.
type Mount struct {
	Path string
	// Anonymous says that the engine has made it for this container, unasked or without a name.
	Anonymous bool
}

// engineID is in the path of each volume that Docker, Podman or containerd names by itself.
var engineID = regexp.MustCompile(`/[0-9a-f]{64}(/|$)`)

// imageMounts returns nil outside the image. A later mount hides an earlier one at the same path.
func imageMounts() ([]Mount, error) {
	if !exists(imageMarker) {
		return nil, nil
	}
	found, err := procfs.GetMounts()
	if err != nil {
		return nil, fmt.Errorf("cannot tell where the container's volume is: %w; name the data directory with USAGI_DATA_DIR", err)
	}
	var mounts []Mount
	for _, m := range found {
		mounts = append(mounts, Mount{Path: m.MountPoint, Anonymous: m.MountPoint == "/" || engineID.MatchString(m.Root)})
	}
	return mounts, nil
}

// dataDirInImage keeps to a directory that has data. For a new node it takes the one that RabbitMQ's variables ask for, if they
// do, or else one in the volume that has been mounted.
func (d *draft) dataDirInImage(m Machine, mounts []Mount, asked string) (string, error) {
	rabbitMQs := m.inRabbitMQsVolume(mounts)
	places := []string{asked, m.ServiceDataDir, rabbitMQs}
	if !inVolume(mounts, m.ServiceDataDir) {
		places = []string{asked, rabbitMQs, m.ServiceDataDir}
	}
	wanted := cmp.Or(places...)
	if asked != "" { // another node may share RabbitMQ's volume
		places = []string{asked, m.ServiceDataDir}
	}
	used := slices.Compact(slices.DeleteFunc(places, func(dir string) bool { return dir == "" || !holdsData(dir) }))
	switch {
	case len(used) > 1:
		return "", fmt.Errorf("both %s and %s hold a node's data: name the right one with USAGI_DATA_DIR", used[0], used[1])
	case len(used) == 1 && used[0] != wanted:
		d.notice(entry{where: used[0], key: "data directory"}, "would put the data in "+wanted+", but it stays where it is: to change that, stop the node and move the files")
		return used[0], nil
	case wanted == rabbitMQs && CheckDataDir(filepath.Dir(wanted)) != nil:
		d.notice(entry{where: wanted, key: "data directory"}, "puts usagi's data beside RabbitMQ's data, which usagi does not read and has not touched")
	}
	return wanted, nil
}

// inRabbitMQsVolume returns a directory in the innermost mount that would hold RabbitMQ's data, if there is any.
func (m Machine) inRabbitMQsVolume(mounts []Mount) (dir string) {
	base := filepath.Join(m.RabbitMQHome, "mnesia")
	for _, mount := range mounts {
		if filepath.Dir(mount.Path) == base && strings.Contains(filepath.Base(mount.Path), "@") && exists(mount.Path+"/.") {
			return filepath.Join(mount.Path, "usagi") // the directory of one node
		}
		if mount.Path == base || mount.Path == m.RabbitMQHome {
			dir = filepath.Join(base, "usagi")
		}
	}
	return dir
}

// inVolume says whether a directory lies in a mount that outlasts the container.
func inVolume(mounts []Mount, dir string) bool {
	dir, _ = filepath.Abs(dir) // without a working directory it is in none
	innermost := Mount{Anonymous: true}
	for _, mount := range mounts {
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(mount.Path, "/")+"/") && len(mount.Path) >= len(innermost.Path) {
			innermost = mount
		}
	}
	return !innermost.Anonymous
}

func holdsData(dir string) bool {
	return exists(filepath.Join(dir, "catalog")) || exists(filepath.Join(dir, "member"))
}
