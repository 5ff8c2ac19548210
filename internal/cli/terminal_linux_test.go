package cli

import (
	"bufio"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestATerminalIsShownEscapes(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("there are no terminals here:", err)
	}
	defer screen.Close()
	check(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer terminal.Close()

	startLocalNode(t)
	succeed(t, "é\x1b[2J\x9b", "publish", "", "q")
	check(t, execute(t.Context(), nil, terminal, "consume", "q", "-n", "1"))
	line, err := bufio.NewReader(screen).ReadString('\n')
	check(t, err)
	same(t, line, `é\x1b[2J\x9b`+"\r\n")
}
