package launch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/weir/weir/internal/launch/proxy"
)

// The variables through which Node and Python load weir's scripts.
const (
	nodeOptions = "NODE_OPTIONS"
	pythonPath  = "PYTHONPATH"
)

// reach is which of a run's programs are pointed at the proxy.
type reach int

const (
	// nobody leaves the network exactly as it was.
	nobody reach = iota
	// nodeOnly preloads a script into Node, which touches only upstreams' hosts.
	nodeOnly
	// agentAndNode also sets HTTPS_PROXY, but the proxy reads only the coding agent
	// and Node. No program's usual authorities are replaced.
	agentAndNode
	// everybody sets HTTPS_PROXY, and has every runtime trust the run's authority.
	everybody
)

// reachOn returns how far the proxy can reach on a system without breaking a program.
//
// On macOS and Windows, many runtimes obey HTTPS_PROXY but take authorities only from
// the system's store, so they would refuse the proxy's certificate. Others would swap
// that store for SSL_CERT_FILE, and lose a company's authority. So there the proxy
// reaches only what is known to work, unless the user asks for more with --protect.
func reachOn(goos string, client profile, protect []string) reach {
	switch {
	case goos != "darwin" && goos != "windows" || len(protect) > 0:
		return everybody
	case client.obeysProxy:
		return agentAndNode
	}
	return nodeOnly
}

// Advice says what to do about a program that never called weir, given the hosts
// that it was tunnelled to.
func (p *Plan) Advice(tunnelled []string) string {
	const shown = 3
	switch {
	case p.reach == nodeOnly:
		return "on this system weir reads only Node's calls, unless you name a host, as in --protect api.openai.com"
	case len(tunnelled) == 0:
		return "if it ignores HTTPS_PROXY, or calls a server over plain HTTP, export its base URL or use $" + gatewayVariable
	}
	return fmt.Sprintf("it reached %s; if a provider is there, name its host with --protect", strings.Join(tunnelled[:min(shown, len(tunnelled))], ", "))
}

// networkSettings returns the variables that say how the program would reach the
// network without weir.
func (p *Plan) networkSettings() map[string]string {
	settings := map[string]string{}
	for _, name := range append(networkVariables(), "NO_PROXY", "no_proxy") {
		settings[name] = p.env.own(name)
	}
	if p.client.httpProxyForAll {
		settings["HTTPS_PROXY"] = cmp.Or(settings["HTTPS_PROXY"], settings["http_proxy"], settings["HTTP_PROXY"])
	}
	return settings
}

func proxyVariables() []string {
	return []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}
}

// networkVariables returns the variables that name a proxy or authorities.
func networkVariables() []string {
	names := proxyVariables()
	for _, v := range proxy.TrustVariables() {
		names = append(names, v.Name)
	}
	return names
}

// standAsideFor leaves the program alone, and reports true, if its own settings name a
// proxy or authorities that the environment does not. weir would override those and cut
// it off. Nor may weir adopt them, since a project's files may come from a stranger.
func (p *Plan) standAsideFor(source string, settings map[string]string) bool {
	for _, name := range networkVariables() {
		if value := settings[name]; value != "" && value != p.env.own(name) {
			p.standAside("%s is set in %s; export the same value and weir will use it", name, source)
			return true
		}
	}
	return false
}

// isProxied reports whether a client that obeys HTTPS_PROXY would send calls to base
// there. Many never do so for loopback.
func (p *Plan) isProxied(base *url.URL) bool {
	exempt := httpproxy.Config{HTTPSProxy: "weir", NoProxy: cmp.Or(p.env.get("no_proxy"), p.env.get("NO_PROXY"))}
	via, _ := exempt.ProxyFunc()(base) // it fails only for plain HTTP under CGI
	return p.reach >= agentAndNode && via != nil
}

// noteExemptHosts tells the user of upstreams that their NO_PROXY hides from weir.
func (p *Plan) noteExemptHosts() {
	if p.reach < agentAndNode || p.Shared || cmp.Or(p.env.get("no_proxy"), p.env.get("NO_PROXY")) == "" {
		return
	}
	exempt := slices.DeleteFunc(slices.Clone(p.Hosts), func(host string) bool {
		return isLoopback(host) || p.isProxied(&url.URL{Scheme: "https", Host: strings.ReplaceAll(host, "*", "any")})
	})
	if len(exempt) == 0 {
		return
	}
	whose := strings.TrimSuffix(exempt[0], ":443")
	if len(exempt) > 1 {
		whose += " and other providers"
	}
	p.bypass(whose, "NO_PROXY lists it; take it out, or export the program's base URL")
}

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback()
}

// pointAtProxy sets the variables that send the program's connections to the proxy.
// If it fails, it has set none.
func (p *Plan) pointAtProxy(s Servers) error {
	if p.reach == nobody {
		return nil
	}
	variables, err := p.writeTrustFiles(s.Authority)
	if err != nil {
		return err
	}
	preload, err := p.writeFile("preload.cjs", p.Hosts.Preload(), 0o644)
	if err != nil {
		return err
	}
	quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(preload) + `"`
	variables[nodeOptions] = strings.TrimSpace("--require " + quoted + " " + p.env.own(nodeOptions))
	variables[proxy.URLVariable] = s.Proxy
	if p.reach >= agentAndNode {
		// Plain HTTP goes as before, so HTTP_PROXY is left alone.
		variables["HTTPS_PROXY"], variables["https_proxy"] = s.Proxy, s.Proxy
	}
	if p.reach == everybody && !p.hasDefaultPythonPath() {
		if variables[pythonPath], err = p.writeSiteCustomize(); err != nil {
			return err
		}
	}
	for name, value := range variables {
		p.env.set(name, value)
	}
	return nil
}

// hasDefaultPythonPath reports whether the project may give PYTHONPATH a value that applies only
// while it is unset, as in a Makefile's "PYTHONPATH ?= src". Setting it would hide that value.
func (p *Plan) hasDefaultPythonPath() bool {
	if p.env.own(pythonPath) != "" {
		return false
	}
	_, dotenv := nearestDotenv(p.dir)
	return dotenv[pythonPath] != "" || slices.ContainsFunc(upward(p.dir), func(dir string) bool {
		return bytes.Contains(read(filepath.Join(dir, "Makefile")), []byte(pythonPath))
	})
}

// writeSiteCustomize writes the script for Python, and returns the PYTHONPATH that loads it.
func (p *Plan) writeSiteCustomize() (string, error) {
	// Python must be able to list the folder, which other users cannot do with p.Folder.
	folder := filepath.Join(p.Folder, "python")
	if err := errors.Join(os.Mkdir(folder, 0o755), os.Chmod(folder, 0o755)); err != nil {
		return "", err
	}
	_, err := p.writeFile(filepath.Join("python", "sitecustomize.py"), []byte(proxy.SiteCustomize), 0o644)
	if own := p.env.own(pythonPath); own != "" {
		return folder + string(filepath.ListSeparator) + own, err
	}
	return folder, err
}

// writeTrustFiles writes, for each variable that needs one, a file of the authorities
// that its readers trust already and the run's. It returns their paths, by variable.
func (p *Plan) writeTrustFiles(authority []byte) (map[string]string, error) {
	paths, written := map[string]string{}, map[string][]byte{}
	for _, v := range proxy.TrustVariables() {
		needed := v.Essential || p.env.own(v.Name) != ""
		if p.reach != everybody {
			// Codex cannot turn to SSL_CERT_FILE, since that is not set.
			needed = v.Adds && (needed || v.Name == "CODEX_CA_CERTIFICATE" && p.reach == agentAndNode)
		}
		if !needed {
			continue
		}
		bundle := v.Bundle(p.env.own)
		for path, text := range written {
			if bytes.Equal(text, bundle) {
				paths[v.Name] = path
			}
		}
		if paths[v.Name] == "" {
			path, err := p.writeFile(strings.ToLower(v.Name)+".pem", slices.Concat(authority, bundle), 0o644)
			if err != nil {
				return nil, err
			}
			paths[v.Name], written[path] = path, bundle
		}
	}
	return paths, nil
}

// exemptLoopback adds this machine to NO_PROXY, as far as that changes nothing for the
// user's own proxy.
func (p *Plan) exemptLoopback() {
	hosts := []string{"127.0.0.1"} // the gateway, whose calls are in the clear
	switch hasProxy := slices.ContainsFunc(proxyVariables(), func(name string) bool { return p.env.get(name) != "" }); {
	case p.reach == nobody && len(p.Upstreams) == 0, !hasProxy && p.reach < agentAndNode:
		return
	case !hasProxy:
		// Local servers have no need of weir's proxy, unless one is to be read.
		hosts = slices.DeleteFunc(append(hosts, "localhost"), func(name string) bool {
			return slices.ContainsFunc(p.Hosts, func(read string) bool { return strings.HasPrefix(read, name+":") })
		})
	}
	// Clients differ in which spelling they prefer.
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		if own := cmp.Or(p.env.get(name), p.env.get("NO_PROXY"), p.env.get("no_proxy")); own != "*" {
			p.env.set(name, strings.Trim(own+","+strings.Join(hosts, ","), ","))
		}
	}
}
