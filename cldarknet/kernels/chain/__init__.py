"""Running many small launches as one. cl/chain/chain.cl explains how."""
