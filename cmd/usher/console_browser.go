package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"
)

// openBrowser opens an address that holds a secret. Every local user can read a program's arguments, so the browser
// is given only a private file that leads there. cleanUp deletes the file.
func openBrowser(address string) (cleanUp func(), err error) {
	file, err := os.CreateTemp("", "usher-console-*.html")
	if err != nil {
		return nil, err
	}
	cleanUp = func() { _ = os.Remove(file.Name()) }
	const page = `<!doctype html><title>usher</title><meta http-equiv="refresh" content="0;url=%s">`
	_, err = fmt.Fprintf(file, page, html.EscapeString(address))
	err = errors.Join(err, file.Close())
	if err == nil {
		err = startBrowser(file.Name())
	}
	if err != nil {
		cleanUp()
		return nil, err
	}
	return cleanUp, nil
}

// startBrowser does not wait for the browser, which may well outlive the console.
func startBrowser(file string) error {
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	//nolint:gosec,noctx // The user names the program, and ends it.
	browser := exec.Command(cmp.Or(os.Getenv("BROWSER"), opener), file)
	if err := browser.Start(); err != nil {
		return err
	}
	return browser.Process.Release()
}
