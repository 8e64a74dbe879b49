"""Keeps a program's own settings for `requests` in force under weir run.

`requests` lets HTTPS_PROXY and REQUESTS_CA_BUNDLE override what a program has set on a
Session. weir run sets both, so this module gives the Session its say again. Python imports
it at start-up, because its folder is on PYTHONPATH. It changes nothing until `requests` is
imported, and it runs any other sitecustomize that it hides.
"""

import os
import sys


def _without_weir(name):
    """Returns the value that a variable would have without weir run."""
    import json

    value = os.environ.get(name)
    change = json.loads(os.environ.get("WEIR_RUN") or "{}").get("changes", {}).get(name)
    return change.get("was") if change and change["now"] == value else value


def _patch_session(module):
    merge = module.Session.merge_environment_settings

    def merge_environment_settings(self, url, proxies, stream, verify, cert):
        # What is given for one request wins over the environment.
        if verify is None and not (_without_weir("REQUESTS_CA_BUNDLE") or _without_weir("CURL_CA_BUNDLE")):
            verify = self.verify
        if not (_without_weir("https_proxy") or _without_weir("HTTPS_PROXY")):
            for scheme in ("https", "all"):
                if scheme in self.proxies:
                    proxies = dict(proxies or {})
                    proxies.setdefault("https", proxies.get("all", self.proxies[scheme]))
        return merge(self, url, proxies, stream, verify, cert)

    module.Session.merge_environment_settings = merge_environment_settings


def _patch_adapter(module):
    send = module.HTTPAdapter.send

    def send_with_own_tls(self, request, stream=False, timeout=None, verify=True, cert=None, proxies=None):
        # weir has neither the program's authorities nor its certificate, so it is asked for a tunnel.
        weir = os.environ.get("WEIR_PROXY")
        trusts_weir = verify in (True, os.environ.get("REQUESTS_CA_BUNDLE"), os.environ.get("SSL_CERT_FILE"))
        if weir and proxies and proxies.get("https") == weir and (cert or not trusts_weir):
            proxies = dict(proxies, https=weir.replace("//weir:", "//weir-tunnel:"))
        return send(self, request, stream, timeout, verify, cert, proxies)

    module.HTTPAdapter.send = send_with_own_tls


_PATCHES = {
    package + module: patch
    for package in ("requests", "pip._vendor.requests")
    for module, patch in ((".sessions", _patch_session), (".adapters", _patch_adapter))
}


class _Patcher:
    """An import hook that applies each of _PATCHES as soon as its module has been run."""

    def find_spec(self, name, path, target=None):
        if name not in _PATCHES:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module):
                SourceFileLoader.exec_module(self, module)
                _PATCHES[name](module)

        spec.loader = Loader(name, spec.origin)
        return spec


def _run_hidden_sitecustomize():
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info >= (3, 4):
    # It goes just before the standard finder, so that other hooks still see these modules first.
    _standard = [i for i, finder in enumerate(sys.meta_path) if getattr(finder, "__name__", "") == "PathFinder"]
    sys.meta_path.insert(min(_standard, default=0), _Patcher())
_run_hidden_sitecustomize()
