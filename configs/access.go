package configs

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
)

// loadAccess reads every password and ACL file once. One that has a problem
// stays in its map as nil.
func (l *loader) loadAccess() {
	c := l.config
	c.passwords, c.acls = map[string]*auth.Passwords{}, map[string]*auth.ACL{}
	load := func(table, passwords, acl string) {
		if _, done := c.passwords[passwords]; !done && passwords != "" {
			c.passwords[passwords] = readAccess(l, table+".password_file", passwords, auth.ParsePasswords)
		}
		if _, done := c.acls[acl]; !done && acl != "" {
			c.acls[acl] = readAccess(l, table+".acl_file", acl, auth.ParseACL)
		}
	}
	load("auth", c.Auth.PasswordFile, c.Auth.ACLFile)
	for i, listener := range c.Listeners {
		key := fmt.Sprintf("listener[%d]", i)
		passwords, acl := c.accessFiles(listener)
		load(key, passwords, acl)
		l.warnIfClosed(key, listener)
	}
}

func (l *loader) warnIfClosed(key string, listener Listener) {
	policy, complete := l.config.policy(listener)
	switch passwordFile, _ := l.config.accessFiles(listener); {
	case !complete || !policy.AdmitsNobody():
	case passwordFile == "":
		l.warnf(key, "the listener on %s can admit nobody; set password_file, username_from_cert or allow_anonymous = true", listener.Address)
	default:
		l.warnf(key, "the listener on %s can admit nobody, as %s has no users; add one with 'limpet passwd'", listener.Address, passwordFile)
	}
}

// readAccess parses a password or an ACL file, or reports why not and returns nil.
func readAccess[T any](l *loader, key, path string, parse func(string, []byte) (*T, error)) *T {
	text, err := l.config.Inputs.readText(l.files, path)
	if err != nil {
		l.reportf(key, "%s %v", path, err)
		return nil
	}
	if line := firstForeignLine(text); line > 0 {
		l.reportSyntax(document.Position{File: path, Line: line}, "has a character that is not UTF-8, so it could never match; save the file as UTF-8")
		return nil
	}
	parsed, err := parse(path, text)
	if err != nil {
		l.reportLines(path, err)
		return nil
	}
	return parsed
}

// firstForeignLine finds a line, other than a comment, in another encoding.
func firstForeignLine(text []byte) int {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) && !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			return number
		}
	}
	return 0
}

func (l *loader) reportLines(path string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			l.reportLines(path, each)
		}
	} else if line, ok := errors.AsType[*auth.LineError](err); ok {
		l.reportSyntax(document.Position{File: line.File, Line: line.Line}, line.Problem)
	} else {
		l.reportSyntax(document.Position{File: path}, err.Error())
	}
}

// policy is not complete if one of its files could not be read.
func (c *Config) policy(listener Listener) (policy auth.Policy, complete bool) {
	passwordFile, aclFile := c.accessFiles(listener)
	policy = auth.Policy{
		Passwords:      c.passwords[passwordFile],
		ACL:            c.acls[aclFile],
		EarlierACLs:    c.earlierACLs[listener.Address],
		AllowAnonymous: listener.AllowAnonymous,
		UserFromCert:   listener.UsernameFromCert,
	}
	return policy, (passwordFile == "" || policy.Passwords != nil) && (aclFile == "" || policy.ACL != nil)
}

// gates leaves out a listener whose policy is not complete, so that it admits nobody.
func (c *Config) gates() map[string]edge.Authenticator {
	gates := make(map[string]edge.Authenticator, len(c.Listeners))
	for _, listener := range c.Listeners {
		if policy, complete := c.policy(listener); complete {
			gates[listener.Address] = policy
		}
	}
	return gates
}

// WithCurrentAccess returns c with those of its password and ACL files that are
// valid read anew, so that access can be revoked while another file is broken.
// It also returns what it found in each of them, valid or not.
func (c *Config) WithCurrentAccess() (*Config, Inputs) {
	next := *c
	next.Inputs = maps.Clone(c.Inputs)
	l := newLoader(c.source)
	next.passwords = rereadAccess(l, c.passwords, next.Inputs, auth.ParsePasswords)
	next.acls = rereadAccess(l, c.acls, next.Inputs, auth.ParseACL)
	return &next, l.config.Inputs
}

func rereadAccess[T any](l *loader, old map[string]*T, inForce Inputs, parse func(string, []byte) (*T, error)) map[string]*T {
	files := maps.Clone(old)
	for _, path := range slices.Sorted(maps.Keys(old)) {
		if parsed := readAccess(l, "", path, parse); parsed != nil {
			files[path] = parsed
			inForce[input{path: path}] = l.config.Inputs[input{path: path}]
		}
	}
	return files
}
