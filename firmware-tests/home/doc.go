// Package home tests a household's move with the built binary: Mosquitto's config
// and database against a real Mosquitto, and discovery against a model of Home
// Assistant that renders templates with real Jinja.
package home
