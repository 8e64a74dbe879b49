// weir run has Node load this file before the program. Node's fetch, https and
// http2 ignore HTTPS_PROXY, but all of them connect with tls.connect. That is
// wrapped here, so that connections to upstreams' hosts go to weir's proxy.
// Every other connection is left exactly as it was.
'use strict';

function install() {
  const net = require('net');
  const path = require('path');
  const tls = require('tls');

  // Without weir's authority, the program would refuse the proxy's certificate.
  const { WEIR_PROXY, NODE_EXTRA_CA_CERTS } = process.env;
  if (!WEIR_PROXY || path.basename(path.dirname(NODE_EXTRA_CA_CERTS || '')) !== path.basename(__dirname)) return;
  const proxy = new URL(WEIR_PROXY);
  const login = Buffer.from(`${proxy.username}:${proxy.password}`).toString('base64');

  const patterns = [/* hosts */].map((host) => host.replace(/[^\w*]/g, '\\$&').replace(/\*/g, '[\\w-]*'));
  const hosts = new RegExp(`^(${patterns.join('|')})$`, 'i');
  // With any of these, the program has chosen its own route, or whom to trust.
  const ownChoices = ['socket', 'path', 'lookup', 'localAddress', 'ca', 'cert', 'pfx', 'secureContext'];

  const connect = tls.connect;
  tls.connect = function (...args) {
    // The forms are (options) and (port, host, options), each with a callback.
    const options = { ...args.find((arg) => typeof arg === 'object') };
    if (typeof args[0] !== 'object') options.port = options.port || args[0];
    if (typeof args[1] === 'string') options.host = options.host || args[1];
    const host = `${options.host}:${options.port}`;
    if (!hosts.test(host) || ownChoices.some((name) => options[name])) return connect.apply(this, args);

    // tls.connect must return its socket at once, so the handshake cannot wait
    // for a reply to CONNECT. Weir-Preload asks the proxy to send none.
    const socket = net.connect({ host: proxy.hostname, port: proxy.port, noDelay: true });
    socket.once('connect', () => {
      socket.write(`CONNECT ${host} HTTP/1.1\r\nHost: ${host}\r\nProxy-Authorization: Basic ${login}\r\nWeir-Preload: 1\r\n\r\n`);
    });
    const secure = connect({ ...options, socket }, args.find((arg) => typeof arg === 'function'));
    if (options.timeout) secure.setTimeout(options.timeout); // Node leaves this to whoever gives it a socket.
    return secure;
  };
  require('module').syncBuiltinESMExports();
}

// Bun and Deno obey HTTPS_PROXY, and only imitate these modules.
if (!process.versions.bun && !process.versions.deno) install();
