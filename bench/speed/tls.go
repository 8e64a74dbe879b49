package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/weir/weir/internal/testkit/certtest"
)

// proxy measures weir run's HTTPS proxy: the CPU time of a call that it reads, and the
// time that it adds to a connection that it tunnels.
func (b *bench) proxy() {
	authority := certtest.NewAuthority(b)
	certificate := authority.Issue("127.0.0.1")
	serve := func(role string, args ...string) (address string, pid int) {
		address = b.freeAddress()
		cmd := b.role(role, append([]string{address, certificate.File, certificate.KeyFile}, args...)...)
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+authority.File)
		return address, b.listen(cmd, address)
	}
	provider, _ := serve("TLS provider")
	other, _ := serve("TLS provider")
	bare, barePID := serve("TLS proxy", provider)
	weirPID, via, trust := b.startRun(fmt.Sprintf(`upstreams: {openai: {url: "https://%s"}}`, provider), authority.File)

	toBare, toWeir := pooledTransport(), pooledTransport()
	toBare.TLSClientConfig, toWeir.TLSClientConfig, toWeir.Proxy = trust, trust, http.ProxyURL(via)
	routes := []route{{"bare TLS proxy", barePID, "https://" + bare, nil, toBare}, {"weir", weirPID, "https://" + provider, nil, toWeir}}
	b.row("CALL\tTHROUGH\tCPU\tRATIO\tTARGET")
	b.compare(routes, "1 KB request over TLS", b.request(1000, false), shape{format: chat}, 1.5)
	b.compare(routes, "400 KB request over TLS", b.request(400_000, false), shape{format: chat}, 1.5)
	b.compare(routes, "200 chunks over TLS", b.request(1000, true), shape{format: chat, chunks: 200}, 1.5)

	b.row("\t\t\t\t\nTUNNEL\tDIRECT\tTHROUGH WEIR\tADDED\tTARGET")
	for _, fresh := range []bool{true, false} {
		direct := &http.Transport{TLSClientConfig: trust, DisableKeepAlives: fresh}
		tunnelled := direct.Clone()
		tunnelled.Proxy = http.ProxyURL(via)
		name := map[bool]string{true: "a call on a new connection", false: "a call on an open one"}[fresh]
		b.compareDelays(name, route{url: "https://" + other, transport: direct}, route{url: "https://" + other, transport: tunnelled})
	}
}

// startRun starts a weir run that lasts until the scope ends. It returns weir's process
// id, its proxy's URL, and what its command would trust.
func (b *bench) startRun(config, authorityFile string) (pid int, via *url.URL, trust *tls.Config) {
	cmd := b.command(config, "run", "--", b.path("sh"), "-c", `echo "$HTTPS_PROXY $SSL_CERT_FILE"; read -r line`)
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+authorityFile)
	input, err := cmd.StdinPipe()
	b.Check(err)
	output, err := cmd.StdoutPipe()
	b.Check(err)
	b.Check(cmd.Start())
	b.Cleanup(func() {
		input.Close()
		_ = cmd.Wait() // its status is that of read
	})

	var rawURL, bundleFile string
	_, err = fmt.Fscan(output, &rawURL, &bundleFile)
	b.Check(err)
	via, err = url.Parse(rawURL)
	b.Check(err)
	bundle, err := os.ReadFile(bundleFile)
	b.Check(err)
	trust = &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(bundle)
	return cmd.Process.Pid, via, trust
}

// compareDelays measures how much longer a small call takes by one route than by the other.
func (b *bench) compareDelays(name string, direct, tunnelled route) {
	const callsARound = 10
	body := b.request(1000, false)
	var took [2][]float64
	for range b.rounds * callsARound {
		for i, w := range []route{direct, tunnelled} {
			start := time.Now()
			b.Check(w.call(body, shape{format: chat})())
			took[i] = append(took[i], float64(time.Since(start)))
		}
	}
	without, with := median(took[0]), median(took[1])
	b.row("%s\t%s\t%s\t%s\t%s", name, nanoseconds(without), nanoseconds(with), nanoseconds(with-without),
		b.checkTarget("the delay that a tunnel adds to "+name, (with-without)/1e6, 1, " ms"))
}

// serveTLSProvider is the provider over HTTPS. Like real ones, it offers HTTP/2.
func serveTLSProvider(args []string) error {
	return serveTLS(args, http.HandlerFunc(provide))
}

// serveTLSProxy is the baseline for weir run's proxy: the bare proxy, with TLS on both sides.
func serveTLSProxy(args []string) error {
	transport := pooledTransport()
	transport.ForceAttemptHTTP2 = true
	return serveTLS(args, bareProxy(&url.URL{Scheme: "https", Host: args[3]}, transport))
}

// serveTLS takes an address, and the files of a certificate and its key.
func serveTLS(args []string, h http.Handler) error {
	// The harness's check that the port is open would be logged as a failed handshake.
	server := &http.Server{Addr: args[0], Handler: h, ErrorLog: log.New(io.Discard, "", 0)}
	return server.ListenAndServeTLS(args[1], args[2])
}
