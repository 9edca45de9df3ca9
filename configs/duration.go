package configs

import (
	"time"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

// ParseDuration reads a length of time as a config would have it, such as "7d".
func ParseDuration(text string) (time.Duration, error) { return bind.ParseDuration(text) }
