// Package console holds the web console: plain HTML, CSS and JavaScript modules
// that the admin server hands out as they are, with no build step.
package console

import "embed"

// Files is what the browser loads, with index.html at its root.
//
//go:embed index.html icon.svg css js
var Files embed.FS
