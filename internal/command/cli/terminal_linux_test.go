package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("there are no terminals here:", err)
	}
	t.Cleanup(func() { screen.Close() })
	check(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { terminal.Close() })
	return screen, terminal
}

func TestATerminalIsAskedBeforeADeletion(t *testing.T) {
	keyboard, terminal := openTerminal(t)
	startLocalNode(t)
	succeed(t, "", "publish", "", "q", "m")
	fmt.Fprintln(keyboard)
	failsWith(t, execute(t.Context(), terminal, io.Discard, "delete", "q", "--all"), "nothing was deleted")
	same(t, depthOfQ(t), "1")
	fmt.Fprintln(keyboard, "y")
	check(t, execute(t.Context(), terminal, io.Discard, "delete", "q", "--all"))
	same(t, depthOfQ(t), "0")
}

func TestATerminalIsShownEscapes(t *testing.T) {
	screen, terminal := openTerminal(t)
	startLocalNode(t)
	succeed(t, "é\x1b[2J\x9b", "publish", "", "q")
	check(t, execute(t.Context(), nil, terminal, "consume", "q", "-n", "1"))
	line, err := bufio.NewReader(screen).ReadString('\n')
	check(t, err)
	same(t, line, `é\x1b[2J\x9b`+"\r\n")
}

func TestAProgressBarIsForWorkThatLastsAndSaysHowItEnded(t *testing.T) {
	screen, terminal := openTerminal(t)
	brief := newProgressBar(terminal, "brief")
	brief.show(2, 6, true)
	brief.close(true)
	broken := newProgressBar(terminal, "broken")
	broken.show(2, 6, false)
	broken.close(false)
	fmt.Fprint(terminal, "$")
	shown, err := bufio.NewReader(screen).ReadString('$')
	check(t, err)
	if strings.Contains(shown, "brief") || strings.Contains(shown, "done") || !strings.Contains(shown, "fail") {
		t.Errorf("the terminal shows %q", shown)
	}
}
