// Package admin serves a gateway's operator: the JSON API that openapi.json
// describes, the web console, metrics and a health check.
//
// There are two ways in. The Unix socket in the data directory is guarded by its
// file mode alone, and is what the limpet commands use, through [Client]. On the
// TCP address a request passes three guards: its Host must be one of ours, it
// must not come from another site's page, and it must carry a token or a cookie
// that was signed with one.
package admin
