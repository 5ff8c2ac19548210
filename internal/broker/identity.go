package broker

import "github.com/usagi-mq/usagi/internal/catalog"

// Identity is what the session's exclusive queues give as their Owner. It is only for comparing.
func (s *Session) Identity() *catalog.Client { return s.client }
