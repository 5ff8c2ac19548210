package transport

// Reaches says whether a link for calls to a node is open, and so has heard from it lately. It does not
// dial, so it is false for a node that nobody has called.
func (m *Mesh) Reaches(node uint64) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	l := m.lines[node]
	return l != nil && isClosed(l.up) && !l.broken()
}
