package cli

import (
	"fmt"
	"io"
	"testing"
)

func TestATerminalIsAskedBeforeAGroupIsChanged(t *testing.T) {
	keyboard, terminal := openTerminal(t)
	startWithTopic(t)
	check(t, execute(t.Context(), terminal, io.Discard, reset("g", "1", "--yes")...))
	fmt.Fprint(keyboard, "n\n\ny\n")
	failsWith(t, execute(t.Context(), terminal, io.Discard, reset("g", "latest")...), "nothing was changed")
	failsWith(t, execute(t.Context(), terminal, io.Discard, "group", "delete", "g"), "nothing was deleted")
	shows(t, succeed(t, "", "group", "describe", "g"), "a lag of 6")
	check(t, execute(t.Context(), terminal, io.Discard, reset("g", "latest")...))
	shows(t, succeed(t, "", "group", "describe", "g"), "a lag of 0")
}
