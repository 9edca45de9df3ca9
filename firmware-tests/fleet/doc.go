// Package fleet tests gateways as their operator meets them: only through the
// broker that they bridge into, with the "limpet fleet" commands.
package fleet
