package configs

import (
	"time"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
)

// ReloadResult is how the latest attempt to load the config went, at start or since.
type ReloadResult struct {
	Time time.Time `json:"time"`
	// File is the main config file, or empty if there is none.
	File string `json:"file"`
	// OK says that the files are in force. Otherwise Problems says why they were refused.
	OK       bool      `json:"ok"`
	Problems []Problem `json:"problems,omitempty"`
	// Changes is what was applied. After a refusal, that can only be password and ACL files.
	Changes []string `json:"changes,omitempty"`
	// NeedsRestart is what differs from the files until the next start.
	NeedsRestart []string  `json:"needs_restart,omitempty"`
	Warnings     []Problem `json:"warnings,omitempty"`
	// OnLastGood says that the gateway runs on the copy in its data directory.
	OnLastGood bool `json:"on_last_good,omitempty"`
	// InForce says which config runs, and Push what became of the latest push.
	InForce fleet.Config  `json:"in_force"`
	Push    *fleet.Result `json:"push,omitempty"`
}
