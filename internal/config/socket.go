package config

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

const socketName = "usagi.sock"

// SocketPath is where the node that runs in a data directory listens for the directory's owner.
func SocketPath(dataDir string) string { return filepath.Join(dataDir, socketName) }

// ListenSocket makes the owner's socket, in place of any that a crash left: the caller must hold
// the directory's lock. Closing the listener removes the socket.
func ListenSocket(dataDir string) (net.Listener, error) {
	path := SocketPath(dataDir)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := byShortPath(dataDir, listenPrivately)
	if err != nil {
		return nil, &fs.PathError{Op: "listen", Path: path, Err: err}
	}
	return socketListener{listener, path}, nil
}

// listenPrivately sets the mode between bind and listen, so that nobody can connect before it holds.
func listenPrivately(path string) (net.Listener, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: path}); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(path, 0o600), syscall.Listen(fd, syscall.SOMAXCONN)); err != nil {
		return nil, err
	}
	return net.FileListener(file)
}

type socketListener struct {
	net.Listener
	path string
}

func (l socketListener) Close() error {
	if err := l.Listener.Close(); err != nil {
		return err
	}
	_ = os.Remove(l.path) // one that stays refuses connections, and the next start replaces it
	return nil
}

// DialSocket connects to the node that runs in a data directory. If there is none, the error is
// fs.ErrNotExist or syscall.ECONNREFUSED; if it is somebody else's, fs.ErrPermission.
func DialSocket(ctx context.Context, dataDir string) (net.Conn, error) {
	conn, err := byShortPath(dataDir, func(path string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	})
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		err = &fs.PathError{Op: "connect", Path: SocketPath(dataDir), Err: cause}
	}
	return conn, err
}

// byShortPath calls use with a path to the socket that fits in a socket's address, which holds only
// about a hundred bytes. A longer one is reached through a link that lasts for the call.
func byShortPath[T any](dataDir string, use func(path string) (T, error)) (none T, err error) {
	dataDir, err = filepath.Abs(dataDir)
	if err != nil { // a leading @ would name an abstract socket
		return none, err
	}
	if path := SocketPath(dataDir); len(path) < len(syscall.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	private, err := os.MkdirTemp("", "usagi")
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(private)
	link := filepath.Join(private, "d")
	if err := os.Symlink(dataDir, link); err != nil {
		return none, err
	}
	return use(SocketPath(link))
}
