package definitions

import "github.com/usagi-mq/usagi/internal/state/catalog"

// DecodeApart reads a file as Decode does, but each entry by itself, so that a fault in one hides none in
// another. It visits them in the order in which they depend on each other.
func DecodeApart(saved []byte, visit func(list string, index int, d catalog.Definitions, fault error)) error {
	file, err := Parse(saved)
	if err != nil {
		return err
	}
	from := exporterOf(file)
	for _, s := range sections {
		for i, e := range file.Entries(s.name) {
			var d catalog.Definitions
			e.err, e.path = new(error), ""
			e.Require(s.required...)
			if s.ofVhost {
				e.Require("vhost")
			}
			s.add(&d, e, e.Text("vhost"))
			from.implyReach(d.Policies)
			visit(s.name, i, d, e.Err())
		}
	}
	return file.Err()
}
