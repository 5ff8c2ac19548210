// Goclients is the application of ../topics/test_applications.py, written once with sarama and once with kafka-go. It is a
// module of its own so that the broker depends on neither.
//
//	goclients sarama|kafka-go ADDRESS COMMAND ARGUMENT...
package main

import (
	"log"
	"os"
	"strings"
)

// end is the value at which a reader stops. A transaction that handles it, or rejected, is aborted.
const end, rejected = "end", "bad"

// A login is the zero login for a client that gives no credentials.
type login struct{ mechanism, user, password string }

type commands map[string]func(arguments []string)

func main() {
	if len(os.Args) < 5 {
		log.Fatal("usage: goclients sarama|kafka-go ADDRESS COMMAND ARGUMENT...")
	}
	clients := map[string]func(string, login) commands{"sarama": saramaCommands, "kafka-go": kafkaGoCommands}
	l := login{os.Getenv("SCRAM_MECHANISM"), os.Getenv("SCRAM_USER"), os.Getenv("SCRAM_PASSWORD")}
	clients[os.Args[1]](os.Args[2], l)[os.Args[3]](os.Args[4:])
}

func processed(value []byte) []byte { return []byte(strings.ToUpper(string(value))) }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
