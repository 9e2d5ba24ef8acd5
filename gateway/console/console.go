// Package console is the operator's page on the admin port.
package console

import "net/http"

// Handler serves the page.
func Handler() http.Handler { return http.NotFoundHandler() }
