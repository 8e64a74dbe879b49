package redistest

import (
	"fmt"
	"strconv"
	"strings"
)

// MasterName is the name by which the sentinels know their master.
const MasterName = "weir"

// SentinelSet is a master, its replica and three sentinels.
type SentinelSet struct {
	Master, Replica *Server
	Sentinels       []*Server
}

// StartSentinelSet runs a SentinelSet, and returns once it could fail over.
func StartSentinelSet(t TB) *SentinelSet {
	t.Helper()
	master := start(&Server{t: t, settings: func() []string { return []string{"repl-diskless-sync-delay 0"} }})
	replica := start(&Server{t: t, settings: func() []string {
		return []string{fmt.Sprint("replicaof ", loopback, " ", master.port)}
	}})
	await(t, "the replica to catch up", func() bool {
		return strings.Contains(master.do("info", "replication").String(), "state=online")
	})
	set := &SentinelSet{Master: master, Replica: replica, Sentinels: make([]*Server, 3)}
	for i := range set.Sentinels {
		set.Sentinels[i] = start(&Server{t: t, sentinel: true, settings: func() []string {
			return []string{
				fmt.Sprintf("sentinel monitor %s %s %d 2", MasterName, loopback, master.port),
				"sentinel down-after-milliseconds " + MasterName + " 1000",
				"sentinel failover-timeout " + MasterName + " 3000",
			}
		}})
	}
	for _, s := range set.Sentinels {
		await(t, "the sentinels to meet", func() bool {
			log := s.log()
			return strings.Contains(log, "+slave ") && strings.Count(log, "+sentinel ") >= len(set.Sentinels)-1
		})
	}
	return set
}

// Addrs returns each sentinel's host and port.
func (set *SentinelSet) Addrs() []string { return addrs(set.Sentinels) }

// Failover kills the master, and returns once every sentinel names the replica
// in its place. That is then Master, and the set has no Replica.
func (set *SentinelSet) Failover() {
	t := set.Master.t
	t.Helper()
	set.Master.Kill()
	set.Master, set.Replica = set.Replica, nil
	for _, s := range set.Sentinels {
		await(t, "the sentinels to promote the replica", func() bool {
			addr, err := s.do("sentinel", "get-master-addr-by-name", MasterName).StringSlice()
			return err == nil && addr[1] == strconv.Itoa(set.Master.port)
		})
	}
}
