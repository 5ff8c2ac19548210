package embedded

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The archives are what testdata/write-release.py had the binary of a commit write. They are never
// written again: a release that stores something new adds one.
const firstArchive = "testdata/data-dir-34f94f7.zip"

// eachRelease tries each archive that has every feature of its time in use.
func eachRelease(t *testing.T, try func(t *testing.T, archive string)) {
	for _, commit := range []string{"c20526d", "c0ce6f9"} {
		t.Run(commit, func(t *testing.T) { try(t, "testdata/release-"+commit+".zip") })
	}
}

func unpack(t *testing.T, name, part string) (dir string) {
	archive, err := zip.OpenReader(name)
	must(t, err)
	defer archive.Close()
	files, err := fs.Sub(archive, part)
	must(t, err)
	dir = filepath.Join(t.TempDir(), "data")
	must(t, os.CopyFS(dir, files))
	return dir
}

// bothWays also tries the files after today's version has opened and rewritten them.
func bothWays(t *testing.T, try func(t *testing.T, rewritten bool)) {
	t.Run("as it is", func(t *testing.T) { try(t, false) })
	t.Run("after a checkpoint of today's", func(t *testing.T) { try(t, true) })
}

func TestTheFirstReleasesDataDirectoryOpensWhole(t *testing.T) {
	bothWays(t, func(t *testing.T, rewritten bool) {
		dir := unpack(t, firstArchive, ".")
		if rewritten {
			must(t, startIn(t, dir).Close())
		}
		b := startIn(t, dir)
		expectFirstMessages(t, dial(t, b.AMQPURL()))
		expectFirstDefinitions(t, b)
	})
}

func everyProtocol(dir string) usagi.Config {
	return usagi.Config{DataDir: dir, AMQPAddr: anyPort, HTTPAddr: anyPort, KafkaAddr: anyPort}
}

// startAll starts them side by side, since a node of a cluster waits for a majority.
func startAll(t *testing.T, configs ...usagi.Config) []*usagi.Broker {
	brokers, errs := make([]*usagi.Broker, len(configs)), make([]error, len(configs))
	var starting sync.WaitGroup
	for i, config := range configs {
		starting.Go(func() {
			brokers[i], errs[i] = usagi.Start(config)
			if errs[i] == nil {
				t.Cleanup(func() { must(t, brokers[i].Close()) })
			}
		})
	}
	starting.Wait()
	for _, err := range errs {
		must(t, err)
	}
	return brokers
}

func TestAReleasedNodeWithEveryFeatureOpensWhole(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, archive string) {
		bothWays(t, func(t *testing.T, rewritten bool) {
			site := unpack(t, archive, "lone")
			if rewritten {
				must(t, startIn(t, site+"/1").Close())
			}
			expectEveryFeature(t, startAll(t, everyProtocol(site+"/1"))[0], site)
		})
	})
}

// awaitTurn holds an address until the test ends, as a lock against other runs on this machine.
func awaitTurn(t *testing.T, address string) {
	lock, err := net.Listen("tcp", address)
	for end := time.Now().Add(5 * time.Minute); errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
		lock, err = net.Listen("tcp", address)
	}
	must(t, err)
	t.Cleanup(func() { lock.Close() })
}

// The members' addresses are in their files, so only one run at a time can start them.
func TestAReleasedClusterWithEveryFeatureOpensWhole(t *testing.T) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("it holds elections, and its members know each other by loopback addresses that only Linux has")
	}
	t.Parallel()
	awaitTurn(t, "127.83.0.4:25683")
	eachRelease(t, func(t *testing.T, archive string) {
		site := unpack(t, archive, "cluster")
		var members []usagi.Config
		for n := 1; n <= 3; n++ {
			c := everyProtocol(fmt.Sprint(site, "/", n))
			c.Name, c.ClusterAddr, c.ClusterSecret = fmt.Sprint("node@", n), fmt.Sprintf("127.83.0.%d:25683", n), "the secret of a test's cluster"
			members = append(members, c)
		}
		expectEveryFeature(t, startAll(t, members...)[2], site)
	})
}

func TestAReleasedBackupIsRestoredWhole(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, archive string) {
		for _, of := range []string{"lone", "cluster"} {
			t.Run(of, func(t *testing.T) {
				site := unpack(t, archive, of)
				file, err := os.Open(site + "/backup.usagi")
				must(t, err)
				defer file.Close()
				_, err = backup.Restore(vfs.OS, site+"/restored", file, file.Name())
				must(t, err)
				expectEveryFeature(t, startAll(t, everyProtocol(site+"/restored"))[0], site)
			})
		}
	})
}
