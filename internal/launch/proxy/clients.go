package proxy

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// Bypass says that a host which should have been read was tunnelled.
type Bypass struct {
	Host   string // without its port, if that is 443
	Reason Reason
}

// Reason is why a host was tunnelled.
type Reason int

// The reasons for a Bypass.
const (
	// RefusedCertificate means that a client did not trust the run's authority.
	RefusedCertificate Reason = iota + 1
	// UnverifiedHost means that the proxy did not trust the host's own certificate.
	UnverifiedHost
	// ClientCertificate means that the host wants a certificate that only the client has.
	ClientCertificate
	// NoPassword means that a client did not take the password from the proxy's URL,
	// as a browser does not. It would not take the authority either.
	NoPassword
	// NotHTTPS means that a client spoke another protocol, or to another name.
	NotHTTPS
	// OtherClient means that Options.FirstClientOnly ruled the client out.
	OtherClient
	// OwnTLSSettings means that a client said beforehand that its code chooses whom to
	// trust, or has a client certificate.
	OwnTLSSettings
)

// Report is what a proxy has seen.
type Report struct {
	// Requests counts the requests that were read.
	Requests uint64
	// Bypasses has the first bypass of each host.
	Bypasses []Bypass
	// OtherHosts lists the first hosts that were tunnelled because they are no upstream's.
	OtherHosts []string
}

// Report returns what the proxy has seen so far.
func (p *Proxy) Report() Report {
	cs := &p.clients
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return Report{cs.requests.Load(), slices.Clone(cs.bypasses), slices.Clone(cs.otherHosts)}
}

// client is one TLS library's dealings with one host. When a Java tool refuses the
// certificate, a Python agent that calls the same host is therefore still read.
type client struct{ host, library string }

// verdict is what is known of whether a client can be read.
type verdict int

const (
	untried verdict = iota
	// doubted is a client that has hung up on the certificate. That is tunnelled, unless
	// a connection that it has open shows that it does trust the authority.
	doubted
	trusting
	unreadable
)

// clients remembers which clients can be read, and what has been tunnelled.
type clients struct {
	firstOnly bool
	onBypass  func(Bypass)
	requests  atomic.Uint64

	mu           sync.Mutex
	verdicts     map[client]verdict
	firstLibrary string
	bypasses     []Bypass
	otherHosts   []string
}

func (cs *clients) countRequest() { cs.requests.Add(1) }

// mayRead reports whether c's next connection should be read.
func (cs *clients) mayRead(c client, preloaded bool) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.firstOnly && !preloaded {
		if cs.firstLibrary = cmp.Or(cs.firstLibrary, c.library); c.library != cs.firstLibrary {
			cs.noteBypassLocked(Bypass{c.host, OtherClient})
			return false
		}
	}
	return cs.verdicts[c] == untried || cs.verdicts[c] == trusting
}

// noteTrust records that c has made a request.
func (cs *clients) noteTrust(c client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.verdicts[c] != unreadable {
		cs.setLocked(c, trusting)
	}
}

// noteHangUp records that c hung up just after it had been shown the certificate. A
// client that has made requests before was only cancelled.
func (cs *clients) noteHangUp(c client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.verdicts[c] == untried {
		cs.setLocked(c, doubted)
		cs.noteBypassLocked(Bypass{c.host, RefusedCertificate})
	}
}

// stopReading has c tunnelled from now on.
func (cs *clients) stopReading(c client, why Reason) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.setLocked(c, unreadable)
	cs.noteBypassLocked(Bypass{c.host, why})
}

func (cs *clients) setLocked(c client, v verdict) {
	if _, known := cs.verdicts[c]; cs.verdicts == nil || !known && len(cs.verdicts) >= maxRemembered {
		cs.verdicts = map[client]verdict{}
	}
	cs.verdicts[c] = v
}

func (cs *clients) noteBypass(b Bypass) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.noteBypassLocked(b)
}

func (cs *clients) noteBypassLocked(b Bypass) {
	b.Host = withoutPort(b.Host)
	if len(cs.bypasses) >= maxRemembered || slices.ContainsFunc(cs.bypasses, func(old Bypass) bool { return old.Host == b.Host }) {
		return
	}
	cs.bypasses = append(cs.bypasses, b)
	if cs.onBypass != nil {
		cs.onBypass(b)
	}
}

func (cs *clients) noteOtherHost(host string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if host = withoutPort(host); len(cs.otherHosts) < maxRemembered && !slices.Contains(cs.otherHosts, host) {
		cs.otherHosts = append(cs.otherHosts, host)
	}
}
