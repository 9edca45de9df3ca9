package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// NATS is a node of a real nats-server cluster.
type NATS struct {
	*Process
	Addr string // of its MQTT listener, which speaks only 3.1.1
}

// StartNATSCluster starts three nodes with JetStream, and waits for their leader.
func StartNATSCluster(t T) []NATS {
	t.Helper()
	program := Program(t, "nats-server")
	routes := []string{FreeAddr(t), FreeAddr(t), FreeAddr(t)}
	var nodes []NATS
	for i, route := range routes {
		dir, mqtt := TempDir(t), FreeAddr(t)
		config := WriteFile(t, filepath.Join(dir, "nats.conf"), fmt.Sprintf(`
			server_name: n%d
			listen: %q
			jetstream { store_dir: %q, max_memory_store: 64MB, max_file_store: 256MB }
			cluster { name: fleet, listen: %q, routes: ["nats://%s"] }
			mqtt { listen: %q, stream_replicas: 3, consumer_replicas: 3, ack_wait: "2s" }
			`, i, FreeAddr(t), dir, route, strings.Join(routes, `", "nats://`), mqtt))
		nodes = append(nodes, NATS{Start(t, exec.Command(program, "-c", config)), mqtt})
	}
	Eventually(t, "the cluster to elect a leader", func() bool {
		return slices.ContainsFunc(nodes, func(n NATS) bool { return strings.Contains(n.Log(), "new metadata leader") })
	})
	return nodes
}
