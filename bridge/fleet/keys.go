package fleet

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
)

// NewKeyPair returns an Ed25519 key and its public half, in PEM as OpenSSL has them.
func NewKeyPair() (private, public []byte, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(privateKey)
	public, publicErr := x509.MarshalPKIXPublicKey(publicKey)
	private = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	public = pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})
	return private, public, errors.Join(privateErr, publicErr)
}

// ParsePublicKeys reads one key or several. Its error reads on from the file's name.
func ParsePublicKeys(text []byte) (keys []ed25519.PublicKey, _ error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "PRIVATE KEY" {
			return nil, errors.New("holds a private key, which must not be on a gateway; install only the .pub file")
		}
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes) // what it cannot read is no Ed25519 key either
		key, ok := parsed.(ed25519.PublicKey)
		if !ok {
			return nil, errors.New("has a block that is no Ed25519 public key; use the .pub file from 'limpet fleet keygen'")
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("has no public key in PEM form; use the .pub file from 'limpet fleet keygen'")
	}
	return keys, nil
}

// ParsePrivateKey reads a signing key. Its error reads on from the file's name.
func ParsePrivateKey(text []byte) (ed25519.PrivateKey, error) {
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("has no Ed25519 private key without a passphrase; use the file from 'limpet fleet keygen' that does not end in .pub")
}
