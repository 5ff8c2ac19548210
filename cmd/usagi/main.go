// Command usagi is a message broker, and the tools that go with it.
package main

import (
	"os"

	"github.com/usagi-mq/usagi/internal/command/cli"
)

func main() { os.Exit(cli.Main()) }
