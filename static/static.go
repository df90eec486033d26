// Package static holds the console's stylesheet, script and icon.
package static

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"sync"
)

//go:embed *.css *.js *.svg
var files embed.FS

// version changes whenever a file does, so that browsers may keep each for good.
var version = sync.OnceValue(func() string {
	sum := sha256.New()
	entries, _ := files.ReadDir(".") // embedded files cannot fail to be read
	for _, entry := range entries {
		content, _ := files.ReadFile(entry.Name())
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

// Path returns the URL of a file.
func Path(name string) string { return "/static/" + name + "?v=" + version() }

// Handler serves the files at their paths.
func Handler() http.Handler {
	server := http.StripPrefix("/static/", http.FileServerFS(files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("v") == version() {
			w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
		}
		server.ServeHTTP(w, r)
	})
}
