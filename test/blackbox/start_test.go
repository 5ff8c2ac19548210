package blackbox

import (
	"errors"
	"flag"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/command/cli"
)

// asBinary makes the test binary stand in for usagi, so that tests can signal real processes.
const asBinary = "USAGI_TEST_AS_BINARY"

func TestMain(m *testing.M) {
	if os.Getenv(asBinary) != "" {
		os.Exit(cli.Main())
	}
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	// The tests mostly wait, so more of them than there are cores can run. -parallel still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		return err
	}
	if brokerURL != "" {
		m.Run()
		return goleak.Find()
	}

	dir, err := os.MkdirTemp("", "usagi-blackbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Many tests add a user at once. Under the race detector, the usual hash takes a second of a core for each.
	settings := filepath.Join(dir, "usagi.conf")
	if err := os.WriteFile(settings, []byte("password_hashing_module = rabbit_password_hashing_sha256"), 0o600); err != nil {
		return err
	}
	brokerLog = new(logLines)
	logger := slog.New(slog.NewTextHandler(brokerLog, nil))
	broker, err := usagi.Start(usagi.Config{
		DataDir: filepath.Join(dir, "data"), ConfigFile: settings, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", Logger: logger,
	})
	if err != nil {
		return err
	}
	brokerURL, apiURL = broker.AMQPURL(), broker.HTTPURL()
	m.Run()
	return errors.Join(broker.Close(), goleak.Find(goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock")))
}
