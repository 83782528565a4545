"""k3s agents. Experimental: these steps have run on a stand-in, and not on k3s itself."""
