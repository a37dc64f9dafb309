// Package ui tests the dashboard in Chromium, against real schedd and schedctl
// processes.
//
// The tests that need the browser look for it in $CHROMIUM and then on PATH. They
// are skipped if there is none, unless $CHROMIUM is set. To take the picture in
// the manual again:
//
//	go test ./integration/ui -run TestScreenshot -screenshot "$PWD/docs/dashboard.png"
package ui
