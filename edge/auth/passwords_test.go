package auth

import (
	"fmt"
	"strings"
	"testing"
)

// Written by mosquitto_passwd 2.0.11 for the password "secret".
const (
	secret6 = "$6$PyJzIzb6rze7goSw$kgVo7DH2/YMIFTlfMMNAuev0cSPRrZY6VK3MMfkxK76aE38cO6CFrM5g9tyhzocDieQJEAD8z53Wa9w5zC/u2A=="
	secret7 = "$7$101$vejsyR+7SnslyGPI$EVr23NvmNRuBpBLhW/vluXbbycxN+fMRMOJ4HvlQ0bu3g4tO7u+en7o+/Dp3DMJ1By0BgFm+pvaiFbtqgdgtBw=="
)

// The 64 bytes of salt that Mosquitto 2.1 uses, computed with Python's hashlib.
const secret7Wide = "$7$1000$LX4as6beotium+rlI3cZe9e9yzhLFDb8CWAl2at5ekwmwVJXOXHXryCWeHJYBpsuFHLGwFqvGjsk9VMYr+6e5w==$l3ItLkyuTJ/gv2XAfNhJW1AZM5leEhPWYfxaz+gkggR/UhzYZKtEbbAeozPM/Hj7xJWoAsHhM2/uNKaklX7J0Q=="

func TestPasswordFile(t *testing.T) {
	passwords := mustPasswords(t, "# site\r\n\r\nsix:"+secret6+"\r\nno colon\n #gone:"+secret6+
		"\nwide:"+secret7Wide+"\n\tse ven : "+secret7+" ")
	for _, user := range []string{"six", "se ven", "wide"} {
		if !passwords.verify(user, []byte("secret")) {
			t.Errorf("%q is refused", user)
		}
		for _, wrong := range []string{"", "Secret", "secret ", secret7} {
			if passwords.verify(user, []byte(wrong)) {
				t.Errorf("%q gets in with %q", user, wrong)
			}
		}
	}
	// Every account that could stand in for these has this very password.
	for _, user := range []string{"SIX", "gone", "#gone", "no colon", ""} {
		if passwords.verify(user, []byte("secret")) {
			t.Errorf("the unknown user %q gets in", user)
		}
	}
}

func TestPasswordFileProblems(t *testing.T) {
	for line, want := range map[string]string{
		"u:hunter2":          "plain text",
		"u:$hunter2$hunter2": "plain text",
		"u:":                 "no password",
		"u:$argon2id$v=19$m=47104,t=1,p=1$hunter2$x": "argon2id",
		"u:$2y$05$hunter2":                           "bcrypt",
		"u:$apr1$hunter2$x":                          "MD5",
		"u:$6$saltsalt$hunter2.":                     "crypt(3)",
		"u:" + secret7[:len(secret7)-4]:              "damaged",
		"u:" + secret7 + "$":                         "damaged",
		"u:$7$101":                                   "damaged",
		"u:$7$0" + secret7[6:]:                       "iteration count",
		"u:$7$1000001" + secret7[6:]:                 "iteration count",
		"u:$7$hunter2" + secret7[6:]:                 "iteration count",
		":" + secret7:                                "user name is missing",
		"first:" + secret7:                           "already on line 1",
	} {
		_, err := ParsePasswords("passwd", []byte("first:"+secret6+"\n\n"+line))
		got := problems(t, err)[0].Error()
		if !strings.HasPrefix(got, "passwd:3: ") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q and no secret", line, got, want)
		}
	}
}

func TestProblemsAreBounded(t *testing.T) {
	_, err := ParsePasswords("passwd", []byte(strings.Repeat("a:b\n", 1000)))
	if got := len(problems(t, err)); got != maxProblems {
		t.Errorf("got %d problems", got)
	}
}

func TestUnknownUsersCostWhatKnownOnesDo(t *testing.T) {
	passwords := mustPasswords(t, "cheap:"+secret6+"\ndear:"+secret7)
	costs := map[int]bool{}
	for i := range 100 {
		first, known := passwords.account(fmt.Sprint("stranger", i))
		if second, _ := passwords.account(fmt.Sprint("stranger", i)); known || first != second {
			t.Fatal("an unknown user's cost must not vary between tries")
		}
		costs[first.iterations] = true
	}
	if !costs[0] || !costs[101] {
		t.Errorf("unknown users cost %v iterations, want both 0 and 101", costs)
	}
}

func TestHashPassword(t *testing.T) {
	for _, password := range []string{"", "pässword", "a\x00b", strings.Repeat("x", 65535)} {
		line := entry("u", password)
		passwords := mustPasswords(t, line)
		if !passwords.verify("u", []byte(password)) || passwords.verify("u", []byte(password+"x")) {
			t.Errorf("%s does not hold its password", line)
		}
		if !strings.HasPrefix(line, "u:$7$1000$") || line == entry("u", password) {
			t.Errorf("%s is not a freshly salted $7$", line)
		}
	}
}

func TestSetPassword(t *testing.T) {
	for before, after := range map[string]string{
		"":                           "u:NEW\n",
		"a:x":                        "a:x\nu:NEW\n",
		"#u:x\n u :x\nuu:x\nu\n":     "#u:x\nu:NEW\nuu:x\nu\n",
		"u:x\r\nb:x\r\nu:y\r\n# end": "u:NEW\r\nb:x\r\n# end\r\n",
	} {
		got, err := SetPassword([]byte(before), "u", secret7)
		if err != nil || string(got) != strings.Replace(after, "NEW", secret7, 1) {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
	for _, user := range []string{"", "a:b", "a\nb", "#a", " a", "a ", "\xff", strings.Repeat("a", 1<<16)} {
		if _, err := SetPassword(nil, user, secret7); err == nil {
			t.Errorf("the user %.20q was taken", user)
		}
	}
	for _, hash := range []string{"plain", secret7 + "\nother:" + secret7, secret7[:40] + "\n" + secret7[40:]} {
		if _, err := SetPassword(nil, "u", hash); err == nil {
			t.Errorf("the hash %q was taken", hash)
		}
	}
}

func FuzzSetPassword(f *testing.F) {
	f.Add("# c\r\nu:"+secret6+"\r\nv:"+secret7, "u")
	f.Add("x", "é y")
	f.Fuzz(func(t *testing.T, text, user string) {
		if _, err := ParsePasswords("passwd", []byte(text)); err != nil || CheckUser(user) != nil {
			return
		}
		updated, err := SetPassword([]byte(text), user, secret6)
		if err != nil || !mustPasswords(t, string(updated)).verify(user, []byte("secret")) {
			t.Fatalf("got %q, %v", updated, err)
		}
	})
}
