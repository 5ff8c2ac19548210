//go:build !linux

package cli

import (
	"os"
	"time"
)

// Only Linux tells a pipe's writer what is still in it. Elsewhere, what is written counts as read.

func unread(*os.File) bool { return false }

func readerLeft(*os.File, time.Duration) bool { return false }
