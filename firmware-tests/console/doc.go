// Package console tests the web console in headless Chromium, against the built
// binary. To look at every page, in both themes and at both widths:
//
//	go test ./firmware-tests/console -run TestEveryPage -screenshots DIR
//
// The picture named readme-light.png is the one to keep as docs/console.png.
package console
