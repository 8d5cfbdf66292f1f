package sinkkit

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/testkit"
)

// Mongod starts a standalone MongoDB with any further flags, and returns its address.
func Mongod(t testing.TB, flags ...string) string {
	t.Helper()
	addr := testkit.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command(testkit.Program(t, "mongod"), "--bind_ip", host, "--port", port, "--dbpath", t.TempDir(),
		"--nounixsocket", "--wiredTigerCacheSizeGB", "0.25", "--setParameter", "diagnosticDataCollectionEnabled=false")
	cmd.Args = append(cmd.Args, flags...)
	testkit.Start(t, cmd).WaitFor("Waiting for connections")
	return addr
}

// NATSNode is one nats-server with JetStream.
type NATSNode struct {
	*testkit.Process
	Name, Addr string
}

// NATS starts one server, or a cluster of several, with settings added to each one's configuration.
func NATS(t testing.TB, size int, settings ...string) []NATSNode {
	t.Helper()
	routes := make([]string, size)
	for i := range routes {
		routes[i] = testkit.FreeAddr(t)
	}
	nodes := make([]NATSNode, size)
	for i := range nodes {
		node := NATSNode{Name: fmt.Sprint("node", i), Addr: testkit.FreeAddr(t)}
		conf := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream { store_dir: %q }\n%s\n", node.Name, node.Addr, t.TempDir(), strings.Join(settings, "\n"))
		if size > 1 {
			conf += fmt.Sprintf("cluster { name: test, listen: %q, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		node.Process = testkit.Start(t, exec.Command(testkit.Program(t, "nats-server"), "-c", testkit.WriteFile(t, "nats.conf", conf)))
		nodes[i] = node
	}
	for _, node := range nodes {
		node.WaitFor("Server is ready")
	}
	return nodes
}
