package fleet

import (
	"bytes"
	"crypto/ed25519"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var (
	testKey  = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	otherKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
)

func testSettings() *Settings {
	s := &Settings{Bridge: "cloud", NodeID: "gw", Keys: []ed25519.PublicKey{testKey.Public().(ed25519.PublicKey)}}
	s.SetDefaults()
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pushOf(t testing.TB, serial int64, text string) order {
	body, err := Bundle{Main: "limpet.toml", Files: map[string][]byte{"limpet.toml": []byte(text)}}.encode()
	check(t, err)
	return order{pushOrder, serial, "gw", "limpet/gw", body}
}

func sealed(t testing.TB, o order, key ed25519.PrivateKey) []byte {
	envelope, err := o.seal(key)
	check(t, err)
	return envelope
}

func TestWhatIsAccepted(t *testing.T) {
	good := pushOf(t, 8, "a = 1")
	if got, err := testSettings().accept(sealed(t, good, testKey), pushOrder, 7); err != nil || !reflect.DeepEqual(got, good) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for want, envelope := range map[string][]byte{
		"not signed":              sealed(t, good, otherKey),
		"not above 7":             sealed(t, order{pushOrder, 7, "gw", "limpet/gw", nil}, testKey),
		"number -1":               sealed(t, order{pushOrder, -1, "gw", "limpet/gw", nil}, testKey),
		`to "gw2"`:                sealed(t, order{pushOrder, 8, "gw2", "limpet/gw", nil}, testKey),
		`on "north/gw"`:           sealed(t, order{pushOrder, 8, "gw", "north/gw", nil}, testKey),
		"another kind":            sealed(t, order{diagnoseOrder, 8, "gw", "limpet/gw", nil}, testKey),
		"with a key in this gate": make([]byte, envelopeBytesMax+1),
	} {
		if _, err := testSettings().accept(envelope, pushOrder, 7); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	keyless := testSettings()
	keyless.Keys = nil
	if _, err := keyless.accept(sealed(t, good, testKey), pushOrder, 7); err == nil {
		t.Error("a gateway without a key accepted an order")
	}
}

func TestKeysSurviveTheirFiles(t *testing.T) {
	private, public, err := NewKeyPair()
	check(t, err)
	_, earlier, err := NewKeyPair()
	check(t, err)
	key, err := ParsePrivateKey(private)
	check(t, err)
	keys, err := ParsePublicKeys(slices.Concat([]byte("# two keys\n"), earlier, public))
	check(t, err)
	_, err = unseal(sealed(t, pushOf(t, 1, ""), key), keys)
	check(t, err)
	if _, err := ParsePublicKeys(slices.Concat(public, private)); err == nil {
		t.Error("a gateway took the private key")
	}
}

func TestABundleIsBoundedAndStaysInItsDirectory(t *testing.T) {
	for _, name := range []string{"../x", "/etc/x", "a/../../x", ""} {
		body, err := Bundle{Main: "m", Files: map[string][]byte{"m": nil, name: nil}}.encode()
		check(t, err)
		if _, err := decodeBundle(body); err == nil {
			t.Errorf("a file named %q was taken", name)
		}
	}
	if _, err := (Bundle{Main: "m", Files: map[string][]byte{"m": make([]byte, bundleBytesMax)}}).encode(); err == nil {
		t.Error("a bundle that no gateway would unpack was made")
	}
}

// FuzzEnvelope tries input as it is, and signed, which reaches the parsers.
func FuzzEnvelope(f *testing.F) {
	genuine := sealed(f, pushOf(f, 8, "a = 1"), testKey)
	f.Add(genuine)
	f.Add(genuine[:len(genuine)-ed25519.SignatureSize])
	keys := testSettings().Keys
	f.Fuzz(func(t *testing.T, input []byte) {
		if _, err := unseal(input, keys); err == nil && !bytes.Equal(input, genuine) {
			t.Fatal("an envelope that was never signed was opened")
		}
		signed := slices.Concat(input, ed25519.Sign(testKey, input))
		o, err := unseal(signed, keys)
		if err != nil {
			return
		}
		if !bytes.Equal(sealed(t, o, testKey), signed) {
			t.Fatalf("%+v has two forms", o)
		}
		bundle, _ := decodeBundle(o.body)
		for name := range bundle.Files {
			if !fs.ValidPath(name) {
				t.Fatalf("a file is named %q", name)
			}
		}
	})
}
