// Package admin tests the built binary as its operator meets it: the API, held
// to its OpenAPI file in every answer, the guards around it, the commands,
// metrics and $SYS.
package admin
