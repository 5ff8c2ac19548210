package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const backupHelp = `Copy the definitions and the messages of a running node, or of its whole cluster, into one file.

It has all that a restart would find, as of one moment: each persistent message in a durable queue or stream that
was confirmed before it began, and not yet acked. Publishers and consumers go on meanwhile.

Only its owner can read FILE, which takes the place of an older one only once it is whole and verified. With - for
FILE it goes to standard output.`

const restoreHelp = `Verify a backup, and make an empty or new directory that of a single node with all that it has.

If the backup is cut short or altered, nothing is left behind. With - for FILE it comes from standard input.`

func backupCommand() *cobra.Command {
	var target nodeclient.Target
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Copy the definitions and messages of a running node or cluster", Long: backupHelp, Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return takeBackup(cmd, target, args[0]) },
	}
	target.AddFlags(cmd.Flags())
	return cmd
}

func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func takeBackup(cmd *cobra.Command, target nodeclient.Target, path string) error {
	node, err := nodeclient.New(target)
	if err != nil {
		return err
	}
	defer node.Close()
	ctx, stopSignals := interruptible(cmd)
	defer stopSignals()
	var about backup.About
	in := &meteredReader{ctx: ctx, bar: newProgressBar(cmd.ErrOrStderr(), "backup")}
	fetch := func(to io.Writer) (err error) {
		defer func() { in.bar.close(err == nil) }()
		body, err := node.Open(ctx, nodeclient.Request{Method: http.MethodGet, Path: nodeclient.Path("usagi", "backup")})
		if nodeclient.IsNotFound(err) {
			return fmt.Errorf("the broker at %s makes no backups: it is not usagi", node)
		} else if err != nil {
			return err
		}
		defer body.Close()
		in.from = io.TeeReader(body, to)
		about, err = backup.Verify(in, "the backup from "+node.String(), func(a backup.About) { in.total = a.Bytes })
		return err
	}
	out := newPrinter(cmd)
	switch {
	case path != "-":
		err = writePrivately(path, fetch)
	case isTerminal(out.to):
		err = errors.New("a backup is not text: name a file, or send it into a pipe")
	default:
		err = fetch(out.to)
		path, out.to = "standard output", cmd.ErrOrStderr()
	}
	if err != nil {
		return err
	}
	out.line("Backed up %s to %s (%s).", describeContents(about.Queues, about.Messages), path, humanize.IBytes(uint64(in.done)))
	return *out.err
}

func describeContents(queues, messages int) string {
	return english.Plural(queues, "queue", "queues") + " with " + english.Plural(messages, "message", "messages")
}

// writePrivately replaces a file, durably and only if write succeeds, with one that only its owner can read.
func writePrivately(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil && path != "" {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() || path == "" || strings.HasSuffix(path, "/") {
		return fmt.Errorf("%q cannot be the name of a plain file; for standard output, give -", path)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(temp.Name())
	err = write(&syncingFile{file: temp})
	if err == nil {
		err = temp.Sync()
	}
	err = errors.Join(err, temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return err
	}
	return vfs.OS.SyncDir(filepath.Dir(path))
}

// A syncingFile is synced as it grows. One sync of all of it would hold up the confirms of a node on the same disk.
type syncingFile struct {
	file     *os.File
	unsynced int
}

func (f *syncingFile) Write(data []byte) (n int, err error) {
	const syncEvery = 4 << 20
	n, err = f.file.Write(data)
	f.unsynced += n
	if err == nil && f.unsynced >= syncEvery {
		f.unsynced, err = 0, f.file.Sync()
	}
	return n, err
}

func restoreCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: "restore FILE --data-dir DIR", Short: "Fill an empty data directory from a backup", Long: restoreHelp, Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dir == "" {
				return errors.New("name an empty or a new directory with --data-dir")
			}
			return restoreBackup(cmd, args[0], dir)
		},
	}
	cmd.Flags().StringVar(&dir, "data-dir", "", "the empty or new `DIR` to fill")
	return cmd
}

func restoreBackup(cmd *cobra.Command, path, dir string) error {
	if err := datadir.CheckOwner(dir); err != nil {
		return err
	}
	ctx, stopSignals := interruptible(cmd)
	defer stopSignals()
	context.AfterFunc(ctx, stopSignals) // a second signal ends a read that waits for a pipe
	in := &meteredReader{ctx: ctx, from: cmd.InOrStdin(), bar: newProgressBar(cmd.ErrOrStderr(), "restore")}
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			in.total = info.Size()
		}
		in.from = file
	}
	about, err := backup.Restore(vfs.OS, dir, in, path)
	in.bar.close(err == nil)
	if err != nil {
		return err
	}
	out := newPrinter(cmd)
	out.line("Restored %s, as %s had them at %s.", describeContents(about.Queues, about.Messages), about.Of, formatTimeAndAge(about.Taken))
	out.line("Start a node with --data-dir %s.", dir)
	return *out.err
}

var errInterrupted = errors.New("interrupted; nothing was left behind")

type meteredReader struct {
	ctx         context.Context
	from        io.Reader
	bar         *progressBar
	done, total int64
}

func (m *meteredReader) Read(b []byte) (int, error) {
	n, err := m.from.Read(b)
	m.done += int64(n)
	if m.ctx.Err() != nil {
		return n, errInterrupted
	}
	m.bar.showBytes(m.done, m.total)
	return n, err
}
