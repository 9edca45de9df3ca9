package auth

import (
	"errors"
	"testing"

	"github.com/limpet-mqtt/limpet/edge"
)

var _ edge.Authenticator = Policy{}

func withPassword(user, password string) edge.Login {
	return edge.Login{ClientID: "c", User: user, HasUser: true, Password: []byte(password), HasPassword: true}
}

func TestAdmit(t *testing.T) {
	passwords := mustPasswords(t, "ann:"+secret7+"\n"+entry("blank", ""))
	closed, open := Policy{Passwords: passwords}, Policy{Passwords: passwords, AllowAnonymous: true}
	byCert := Policy{Passwords: passwords, AllowAnonymous: true, UserFromCert: true}
	for _, c := range []struct {
		why    string
		policy Policy
		login  edge.Login
		user   string
		proof  edge.AuthMethod
		err    error
	}{
		{why: "closed by default", err: edge.ErrNotAuthorized},
		{why: "closed to any name", login: withPassword("ann", "secret"), err: edge.ErrNotAuthorized},
		{why: "a certificate alone is no login", login: edge.Login{CertName: "ann"}, err: edge.ErrNotAuthorized},
		{why: "right password", policy: closed, login: withPassword("ann", "secret"), user: "ann", proof: edge.ByPassword},
		{why: "no name", policy: closed, err: edge.ErrNotAuthorized},
		{why: "a password with no name", policy: closed, login: withPassword("", "secret"), err: edge.ErrNotAuthorized},
		{why: "anonymous where allowed", policy: open},
		{why: "an empty name is none", policy: open, login: withPassword("", "")},
		{why: "a wrong password is not anonymous", policy: open, login: withPassword("ann", "x"), err: edge.ErrBadCredentials},
		{why: "nor is an unknown user", policy: open, login: withPassword("bob", "secret"), err: edge.ErrBadCredentials},
		{why: "no password is not an empty one", policy: open, login: edge.Login{User: "blank", HasUser: true}, err: edge.ErrBadCredentials},
		{why: "an empty file", policy: Policy{Passwords: mustPasswords(t, "")}, login: withPassword("ann", ""), err: edge.ErrBadCredentials},
		{why: "a name with nothing to check it", policy: Policy{AllowAnonymous: true}, login: withPassword("ann", "x"), user: "ann"},
		{why: "the certificate names the user", policy: byCert, login: edge.Login{User: "ann", HasUser: true, CertName: "pump"}, user: "pump", proof: edge.ByCertificate},
		{why: "and nothing else will do", policy: byCert, login: withPassword("ann", "secret"), err: edge.ErrNotAuthorized},
	} {
		pass, err := c.policy.Admit(c.login)
		if !errors.Is(err, c.err) || pass.User != c.user || pass.AuthMethod != c.proof || pass.Access != nil {
			t.Errorf("%s: got %+v, %v", c.why, pass, err)
		}
	}
}

func TestUnprovedNameHasAnonymousRights(t *testing.T) {
	pass, err := Policy{AllowAnonymous: true, ACL: mustACL(t, siteACL)}.Admit(withPassword("ann", "x"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"public/a": true, "dev/c/a": true, "plant/a": false, "users/ann/inbox": false} {
		if pass.Access.MayReceive([]byte(name)) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

func TestRenew(t *testing.T) {
	admit := func(p Policy, login edge.Login) edge.Principal {
		pass, err := p.Admit(login)
		if err != nil {
			t.Fatal(err)
		}
		return pass
	}
	file := func(text string) Policy { return Policy{Passwords: mustPasswords(t, text), AllowAnonymous: true} }
	open, byCert := Policy{AllowAnonymous: true}, Policy{UserFromCert: true}
	ann, pump := admit(file("ann:"+secret7), withPassword("ann", "secret")), admit(byCert, edge.Login{CertName: "ann"})
	anonymous, claimed := admit(open, edge.Login{}), admit(open, withPassword("ann", "x"))
	for _, c := range []struct {
		why    string
		pass   edge.Principal
		policy Policy
		holds  bool
	}{
		{"another user added", ann, file("bob:" + secret6 + "\nann:" + secret7), true},
		{"user removed", ann, file("bob:" + secret7), false},
		{"password changed", ann, file(entry("ann", "new")), false},
		{"password file dropped", ann, open, false},
		{"certificates now needed", ann, byCert, false},
		{"certificates still name users", pump, byCert, true},
		{"certificates no longer name users", pump, file("ann:" + secret7), false},
		{"anonymous still allowed", anonymous, file("ann:" + secret7), true},
		{"anonymous no longer allowed", anonymous, Policy{}, false},
		{"a claimed name must now be proved", claimed, file("ann:" + secret7), false},
		{"a claimed name is no certificate", claimed, byCert, false},
	} {
		if renewed, err := c.policy.Renew(c.pass); (err == nil) != c.holds || c.holds && renewed != c.pass {
			t.Errorf("%s: got %+v, %v", c.why, renewed, err)
		}
	}
}

func TestRenewBringsTodaysAccess(t *testing.T) {
	pass := edge.Principal{ClientID: "c", User: "ann", AuthMethod: edge.ByCertificate}
	for _, c := range []struct {
		acl  *ACL
		want bool
	}{{mustACL(t, siteACL), true}, {mustACL(t, "user ann"), false}, {nil, true}} {
		var err error
		if pass, err = (Policy{UserFromCert: true, ACL: c.acl}).Renew(pass); err != nil {
			t.Fatal(err)
		}
		if got := pass.Access == nil || pass.Access.MayReceive([]byte("plant/a")); got != c.want {
			t.Errorf("%+v: got %v", c.acl, got)
		}
	}
}

func TestAdmitsNobody(t *testing.T) {
	for policy, want := range map[*Policy]bool{
		{}: true, {Passwords: mustPasswords(t, "# nobody")}: true, {ACL: mustACL(t, siteACL)}: true,
		{AllowAnonymous: true}: false, {UserFromCert: true}: false, {Passwords: mustPasswords(t, "a:"+secret6)}: false,
	} {
		if policy.AdmitsNobody() != want {
			t.Errorf("%+v: want %v", policy, want)
		}
	}
}
