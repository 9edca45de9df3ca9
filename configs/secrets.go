package configs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

// Mask returns what variables have put into values that messages may repeat.
//
// Credentials are not in it. No message is made from one, and a search for
// a short one would only mark the places where it happens to fit.
func (c *Config) Mask() Mask { return c.mask }

// AsWritten is String with each variable's name in the place of its value. What
// was derived from one, as a default may be, is hidden by mask.
func (c *Config) AsWritten(mask Mask) string {
	written := map[[2]string]string{}
	for _, use := range c.uses {
		written[[2]string{use.Name, use.Printed}] = use.Written
	}
	return c.print(func(name, value string, fixed bool) string {
		if text, ok := written[[2]string{name, value}]; ok {
			return text
		}
		if fixed && !c.Varies(name) || !mask.finds(value) || c.spellsOut(value) {
			return value
		}
		return bind.Quote(bind.Hidden)
	})
}

// Varies says whether a variable gives a key of this name, with or without its table's.
func (c *Config) Varies(name string) bool {
	return slices.ContainsFunc(c.uses, func(use bind.Use) bool { return use.Name == name || strings.HasSuffix(use.Name, "."+name) })
}

func (c *Config) spellsOut(value string) bool {
	for _, text := range c.texts {
		if strings.HasPrefix(value, `"`) && strings.Contains(text, value) {
			return true
		}
	}
	return false
}

// noteUses moves to the config what the decoder has met since the last call.
func (l *loader) noteUses() {
	c := l.config
	var words []string
	for _, use := range l.decoder.Uses {
		if use.Name != "bridge.username" { // a credential, and for some upstreams the only one
			words = append(words, use.Words...)
		}
	}
	c.uses, l.decoder.Uses = append(c.uses, l.decoder.Uses...), nil
	c.mask = c.mask.With(maskOf(words))
}

// inheritUses is for a push, which keeps parts of the gateway's own config.
func (l *loader) inheritUses() {
	l.config.mask, l.decoder.NodeIDVaries = l.config.mask.With(l.local.mask), l.local.Varies("node_id")
	for _, use := range l.local.uses {
		if use.Name == "node_id" || use.Name == "storage.dir" || strings.HasPrefix(use.Name, "fleet.") {
			l.config.uses = append(l.config.uses, use)
		}
	}
}

// conceal keeps variables and a URL's credentials out of a problem. A check may repeat
// its own key's value in any form, or a piece of it, so then none of its words stay.
func (l *loader) conceal(key string, p Problem) Problem {
	if l.source.ShowVariables {
		return p
	}
	l.noteUses()
	p.File, p.Message = l.config.mask.Hide(p.File), l.config.mask.Hide(p.Message)
	if names := l.decoder.Variables[key]; len(names) > 0 {
		p.Message = fmt.Sprintf("cannot be used with the value of ${%s}, which is not shown here; "+
			"'limpet check' says why, given this file and that value", strings.Join(names, "}, ${"))
	} else if l.hasSecret(key) {
		p.Message = "cannot be used with this URL, which may hold a secret and is not shown here; 'limpet check' says why"
	}
	return p
}

// hasSecret leaves out a bridge's URLs, as their check quotes none.
func (l *loader) hasSecret(key string) bool {
	return bind.Name(key) != "bridge.urls" && slices.ContainsFunc(l.decoder.Secrets, func(secret string) bool {
		return secret == key || strings.HasSuffix(secret, "]") && parentKey(secret) == key
	})
}
