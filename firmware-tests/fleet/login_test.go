package fleet

import (
	"crypto/tls"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestTheOperatorsCertificateIsOfferedWhicheverAuthoritiesAreListed(t *testing.T) {
	t.Parallel()
	ca, operator := rig.NewCA(t), rig.NewCA(t).Issue("operator")
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{ca.Issue("cloud").TLS}, ClientAuth: tls.RequireAnyClientCert, ClientCAs: ca.ClientConfig().RootCAs,
	})
	rig.Check(t, err)
	handshake := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
		handshake <- err
	}()
	r := rig.Run(t, rig.NewGateway(t).Command("fleet", "list", "--url", "mqtts://"+listener.Addr().String(),
		"--ca-file", ca.CertFile, "--cert-file", operator.CertFile, "--cert-key-file", operator.KeyFile))
	listener.Close()
	if err := <-handshake; err != nil {
		t.Errorf("%v, after %+v", err, r)
	}
}
