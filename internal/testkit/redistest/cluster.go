package redistest

import (
	"fmt"
	"strings"
)

const slots = 16384

// Cluster is three masters that share the slots equally, with no replicas.
type Cluster struct {
	Nodes []*Server
}

// StartCluster runs a Cluster, and returns once every node serves its slots.
// Redis holds a new master back for two seconds.
func StartCluster(t TB) *Cluster {
	t.Helper()
	c := &Cluster{Nodes: make([]*Server, 3)}
	for i := range c.Nodes {
		var bus int
		node := start(&Server{t: t, settings: func() []string {
			bus = freePort()
			return []string{"cluster-enabled yes", fmt.Sprint("cluster-port ", bus), "cluster-node-timeout 2000"}
		}})
		node.check(node.do("cluster", "addslotsrange", i*slots/len(c.Nodes), (i+1)*slots/len(c.Nodes)-1).Err())
		for _, earlier := range c.Nodes[:i] {
			earlier.check(earlier.do("cluster", "meet", loopback, node.port, bus).Err())
		}
		c.Nodes[i] = node
	}
	for _, node := range c.Nodes {
		await(t, "the cluster to form", func() bool {
			return strings.Contains(node.do("cluster", "info").String(), "cluster_state:ok")
		})
	}
	return c
}

// Addrs returns each node's host and port.
func (c *Cluster) Addrs() []string { return addrs(c.Nodes) }

func addrs(servers []*Server) []string {
	var all []string
	for _, s := range servers {
		all = append(all, s.Addr())
	}
	return all
}
