package broker_test

import (
	"log"
	"testing"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// The pattern library has one clock for the process, on a goroutine that runs until its latest
// deadline. A distant one keeps that goroutine out of the tests' virtual time.
func TestMain(m *testing.M) {
	pattern := regexp2.MustCompile("a")
	pattern.MatchTimeout = 24 * time.Hour
	if _, err := pattern.MatchString("a"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
