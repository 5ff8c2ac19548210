package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
)

//go:embed assets
var assetFiles embed.FS

// assetsPath has a digest of the styles and scripts in it, so that a browser may keep them for ever.
var assetsPath = sync.OnceValue(func() string {
	digest := sha256.New()
	files, _ := fs.Glob(assetFiles, "assets/*") // they are embedded
	for _, name := range files {
		content, _ := assetFiles.ReadFile(name)
		digest.Write(content)
	}
	return fmt.Sprintf("assets/%x/", digest.Sum(nil)[:6])
})

func serveAsset(w http.ResponseWriter, r *http.Request, path string) {
	name, current := strings.CutPrefix(path, assetsPath())
	if _, err := fs.Stat(assetFiles, "assets/"+name); !current || err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	http.ServeFileFS(w, r, assetFiles, "assets/"+name)
}
