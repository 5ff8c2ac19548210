package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/usagi-mq/usagi/internal/vfs"
)

// The sizes of a publish of 1 KiB, and of its confirm.
const barePublish, bareConfirm = 1100, 21

const bareFile = "BENCH_BARE_FILE"

// BenchmarkBare is what the machine allows a Go program in confirm1 and confirm1-50. The server is
// another process, which knows no protocol and keeps no queue: it only reads, writes, syncs and answers.
func BenchmarkBare(b *testing.B) {
	if path := os.Getenv(bareFile); path != "" {
		b.Fatal(serveBare(path))
	}
	for _, connections := range []int{1, 50} {
		b.Run(fmt.Sprint("connections=", connections), func(b *testing.B) {
			server := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkBare$")
			server.Env = append(os.Environ(), bareFile+"="+filepath.Join(b.TempDir(), "log"))
			announced, err := server.StderrPipe()
			if err := errors.Join(err, server.Start()); err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = server.Wait() }) // it has been killed
			var address string
			if _, err := fmt.Fscanln(announced, &address); err != nil {
				b.Fatal(err)
			}
			var sent atomic.Int64
			var clients sync.WaitGroup
			b.ResetTimer()
			for range connections {
				clients.Go(func() {
					socket, err := net.Dial("tcp", address)
					for data := make([]byte, barePublish); err == nil && sent.Add(1) <= int64(b.N); {
						if _, err = socket.Write(data); err == nil {
							_, err = io.ReadFull(socket, data[:bareConfirm])
						}
					}
					if err != nil {
						b.Error(err)
					}
				})
			}
			clients.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

func serveBare(path string) error {
	const logSize = 16 * mib
	zeros := make([]byte, logSize)
	log, err := vfs.OS.Create(path)
	if err != nil {
		return err
	}
	_, unwritten := log.WriteAt(zeros, 0) // overwriting syncs faster than growing
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(unwritten, log.Sync(), err); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, listener.Addr())
	waiting := make(chan net.Conn, 50)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go func() {
				for data := make([]byte, barePublish); ; waiting <- socket {
					if _, err := io.ReadFull(socket, data); err != nil {
						return
					}
				}
			}()
		}
	}()
	for end, batch := 0, []net.Conn{}; err == nil; end = (end + len(batch)*barePublish) % (logSize - mib) {
		for batch = append(batch[:0], <-waiting); len(waiting) > 0; {
			batch = append(batch, <-waiting)
		}
		_, unwritten := log.WriteAt(zeros[:len(batch)*barePublish], int64(end))
		err = errors.Join(unwritten, log.Sync())
		for _, socket := range batch {
			_, _ = socket.Write(zeros[:bareConfirm]) // the client would report it
		}
	}
	return err
}
