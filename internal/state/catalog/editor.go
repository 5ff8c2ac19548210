package catalog

// An Editor changes the catalog in somebody's name, which the audit trail records. It checks no permissions. A Catalog is itself
// the Editor for what the broker does of its own accord.
type Editor struct {
	catalog *Catalog
	by      Principal
}

// As returns the Editor for a principal's changes.
func (c *Catalog) As(by Principal) *Editor { return &Editor{c, by} }

// edit carries out what prepare plans, as a broad change.
func (e *Editor) edit(prepare func(*plan) error) error {
	return e.catalog.mutate(signed(&e.by, prepare))
}

// signed has a plan say whom it is made for.
func signed(by *Principal, prepare func(*plan) error) func(*plan) error {
	return func(p *plan) error {
		p.by = by
		return prepare(p)
	}
}
