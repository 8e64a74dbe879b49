package proxy

import (
	"bytes"
	_ "embed" // for the scripts
	"encoding/json"
)

// URLVariable holds the proxy's URL for the Node preload, which must find it even
// where HTTPS_PROXY is not set to it.
const URLVariable = "WEIR_PROXY"

//go:embed preload.cjs
var preload []byte

// SiteCustomize is a module for Python to import at start-up, as sitecustomize. It keeps the
// run's variables from overriding the proxy and the authorities that a program sets in its code.
//
//go:embed sitecustomize.py
var SiteCustomize string

// Preload returns a script for Node's --require that sends a program's connections
// to these hosts to the proxy. It works only while NODE_EXTRA_CA_CERTS names a file
// in its own folder.
func (h Hosts) Preload() []byte {
	list, _ := json.Marshal(append(Hosts{}, h...)) // strings always encode
	return bytes.Replace(preload, []byte("[/* hosts */]"), list, 1)
}
