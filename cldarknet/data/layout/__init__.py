"""How a set is laid out: its pictures, its splits and its list of classes."""
