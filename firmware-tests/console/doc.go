// Package console tests the web console in headless Chromium, against the built
// binary. To look at every page, in both themes and at both widths:
//
//	go test ./firmware-tests/console -run TestEveryPage -screenshots DIR
package console
