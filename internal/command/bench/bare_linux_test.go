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
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The sizes of a publish of 1 KiB, of its confirm, and of a publish of 16 B.
const barePublish, bareConfirm, bareTransient = 1100, 21, 80

// bareArgument is set in the process that is the server.
const bareArgument = "BENCH_BARE"

// startBare runs a benchmark again in another process, as its own server, and returns the address.
func startBare(b *testing.B, benchmark, argument string) (address string) {
	b.Helper()
	server := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^"+benchmark+"$")
	server.Env = append(os.Environ(), bareArgument+"="+argument)
	announced, err := server.StderrPipe()
	if err := errors.Join(err, server.Start()); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = server.Wait() }) // it has been killed
	if _, err := fmt.Fscanln(announced, &address); err != nil {
		b.Fatal(err)
	}
	return address
}

// BenchmarkBare is what the machine allows a Go program in confirm1 and confirm1-50. The server is
// another process, which knows no protocol and keeps no queue: it only reads, writes, syncs and answers.
func BenchmarkBare(b *testing.B) {
	if path := os.Getenv(bareArgument); path != "" {
		b.Fatal(serveBare(path))
	}
	for _, connections := range []int{1, 50} {
		b.Run(fmt.Sprint("connections=", connections), func(b *testing.B) {
			address := startBare(b, "BenchmarkBare", filepath.Join(b.TempDir(), "log"))
			var sent atomic.Int64
			var clients sync.WaitGroup
			b.ResetTimer()
			for range connections {
				clients.Go(func() {
					socket, err := net.Dial("tcp", address)
					for data := make([]byte, barePublish); err == nil && sent.Add(1) <= int64(b.N); {
						_, err = socket.Write(data)
						if err == nil {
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

// BenchmarkBareRelay is what the machine allows a Go program in latency. The server only passes
// one connection's bytes to another.
func BenchmarkBareRelay(b *testing.B) {
	if os.Getenv(bareArgument) != "" {
		b.Fatal(relayBare())
	}
	address := startBare(b, "BenchmarkBareRelay", "relay")
	out, outErr := net.Dial("tcp", address)
	in, inErr := net.Dial("tcp", address)
	clock, err := newTimer()
	if err := errors.Join(outErr, inErr, err); err != nil {
		b.Fatal(err)
	}
	defer clock.close()
	defer in.Close()
	delays, start := make([]time.Duration, b.N), time.Now()
	var producer sync.WaitGroup
	defer producer.Wait()
	producer.Go(func() {
		defer out.Close()
		for n, data := 0, make([]byte, bareTransient); n < len(delays); n++ {
			late := clock.sleep(time.Duration(n)*pace - time.Since(start))
			if _, err := out.Write(data); errors.Join(late, err) != nil {
				b.Error(late, err)
				return
			}
		}
	})
	for n, data := 0, make([]byte, bareTransient); n < len(delays); n++ {
		if _, err := io.ReadFull(in, data); err != nil {
			b.Fatal(err)
		}
		delays[n] = time.Since(start) - time.Duration(n)*pace
	}
	b.ReportMetric(p99(delays), "p99-ms")
}

func relayBare() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, listener.Addr())
	from, fromErr := listener.Accept()
	to, toErr := listener.Accept()
	err = errors.Join(fromErr, toErr)
	for data := make([]byte, barePublish); err == nil; {
		var n int
		n, err = from.Read(data)
		if err == nil {
			_, err = to.Write(data[:n])
		}
	}
	return err
}
