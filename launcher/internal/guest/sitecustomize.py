"""Adds the sandbox's CAs to certifi's, for code that asks it and not the environment."""
import importlib
import importlib.machinery
import os
import sys
from types import ModuleType

here = os.path.dirname(__file__)


def extended(own: str) -> str:
    """Returns a file with the sandbox's CAs and certifi's own, since the image may have no others."""
    bundle = os.path.join(here, "certifi.pem")
    draft = bundle + str(os.getpid())
    try:
        with open(own, "rb") as theirs, open("/run/mcp-box-ca.crt", "rb") as added, open(draft, "wb") as both:
            both.write(theirs.read() + b"\n" + added.read())
        os.replace(draft, bundle)
    except OSError:
        return own
    return bundle


class Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name != "certifi":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_redirect(module: ModuleType) -> None:
            load(module)
            bundle = extended(module.where())
            for holder in (module, getattr(module, "core", module)):
                setattr(holder, "where", lambda: bundle)

        setattr(spec.loader, "exec_module", load_and_redirect)
        return spec


getattr(sys, "meta_path").insert(0, Finder)

# This file hides the image's own sitecustomize, so that has to be run from here.
sys.path[:] = [folder for folder in sys.path if folder != here]
ours = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = ours
