package console

import "maps"

// PagesWithLinks are those that a link should lead to on any node that has one thing of each kind.
func PagesWithLinks() map[string]page {
	linked := maps.Clone(pages)
	delete(linked, "logout")
	delete(linked, "delayed")
	delete(linked, "progress")
	delete(linked, "export") // these two are files
	delete(linked, "download-backup")
	return linked
}
