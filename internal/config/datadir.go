package config

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/adrg/xdg"
)

// serviceDataDir is a packaged node's.
const serviceDataDir = "/var/lib/usagi"

// FindDataDir gives the data directory of the local node: the one that usagi serve would use with
// no flags or, for root on a packaged node, the service's.
func FindDataDir() (string, error) {
	if dir := os.Getenv("USAGI_DATA_DIR"); dir != "" {
		return dir, nil
	}
	own := filepath.Join(xdg.DataHome, "usagi")
	info, err := os.Stat(serviceDataDir)
	if err == nil && (os.Geteuid() == 0 || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()) {
		return serviceDataDir, nil
	}
	return own, nil
}
